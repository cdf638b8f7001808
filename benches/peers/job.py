"""What the comparison asks of a peer; `benches/src/protocol.rs` defines the words."""

from collections.abc import Callable
from dataclasses import dataclass

#: One way to compute a job, given the number of the input copy to use.
Way = Callable[[int], object]


@dataclass(frozen=True)
class Job:
    op: str
    dtype: str
    correction: float
    skip_nan: bool
    k: int
    largest: bool
    segmented: bool
    copies: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    axes: tuple[int, ...]

    @staticmethod
    def parse(words: list[str]) -> "Job":
        op, dtype, correction = words[:3]
        skip_nan, k, largest, offsets, copies, offset, _len, _rank, *axes = map(int, words[3:])
        kinds = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}
        kind = dtype.rstrip("0123456789")
        return Job(
            op=op,
            dtype=kinds[kind] + dtype.removeprefix(kind),
            correction=float(correction),
            skip_nan=bool(skip_nan),
            k=k,
            largest=bool(largest),
            segmented=offsets > 0,
            copies=copies,
            offset=offset,
            shape=tuple(axes[0::3]),
            strides=tuple(axes[1::3]),
            axes=tuple(axis for axis, reduced in enumerate(axes[2::3]) if reduced),
        )

    @property
    def name(self) -> str:
        return f"nan_{self.op}" if self.skip_nan else self.op

    @property
    def index_axis(self) -> int | None:
        """The axis for an op that takes one axis, or `None` for all."""
        if len(self.axes) == 1:
            return self.axes[0]
        if len(self.axes) == len(self.shape):
            return None
        raise ValueError("an index over some of several axes needs a copy")
