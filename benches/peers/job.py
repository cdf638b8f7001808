"""What the comparison asks of a peer; `benches/src/protocol.rs` defines the words."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

#: One way to compute a job: a call for each copy of the input.
Way = list[Callable[[], object]]
#: An op. It takes the input, and each further operand as a keyword argument.
Call = Callable[..., Any]


def full_name(dtype: str) -> str:
    """The libraries' name for an element type: `bfloat16` for `bf16`."""
    if dtype.startswith("e"):
        return {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}[dtype]
    kinds = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}
    kind = dtype.rstrip("0123456789")
    return kinds.get(kind, kind) + dtype.removeprefix(kind)


@dataclass(frozen=True)
class Operand:
    """A dense tensor in a file."""

    file: Path
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Job:
    op: str
    #: The case's `args`, by the names that they have in a case file.
    args: dict[str, Any]
    file: Path
    dtype: str
    copies: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    axes: tuple[int, ...]
    #: The case's `with`, and `offsets` if it has segments.
    operands: dict[str, Operand]

    @staticmethod
    def parse(words: list[str], file: Path) -> "Job":
        op, dtype, *numbers, rest = words
        _skip_nan, offsets, copies, offset, _len, _rank, *axes = map(int, numbers)
        args, operands = json.loads(rest)
        if offsets > 0:
            operands["offsets"] = ("i64", [offsets])
        return Job(
            op=op,
            args={name: value for name, value in args.items() if value is not None},
            file=file,
            dtype=full_name(dtype),
            copies=copies,
            offset=offset,
            shape=tuple(axes[0::3]),
            strides=tuple(axes[1::3]),
            axes=tuple(axis for axis, reduced in enumerate(axes[2::3]) if reduced),
            operands={
                name: Operand(file.with_suffix(f".{name}"), full_name(dtype), tuple(shape))
                for name, (dtype, shape) in operands.items()
            },
        )

    @property
    def name(self) -> str:
        """The op's key in a table of calls, such as `sum`, `nan_sum` or `segment_sum`."""
        prefixes = {"segment_": "offsets" in self.operands, "nan_": self.args.get("skip_nan")}
        return "".join(prefix for prefix, applies in prefixes.items() if applies) + self.op

    @property
    def whole(self) -> bool:
        return len(self.axes) == len(self.shape)

    @property
    def axis(self) -> int:
        """The first reduced axis."""
        return self.axes[0] if self.axes else 0

    @property
    def length(self) -> int:
        """The length of the first reduced axis."""
        return self.shape[self.axis] if self.axes else 1

    @property
    def index_axis(self) -> int | None:
        """The axis for an op that takes one axis, or `None` for all."""
        if len(self.axes) == 1:
            return self.axes[0]
        if self.whole:
            return None
        raise ValueError("an index over some of several axes needs a copy")

    @property
    def k(self) -> int:
        """A top-k's `k`, or the rank, from 1, of the element that `kth` or `median` gives."""
        return int(self.args.get("k", (self.length + 1) // 2))

    @property
    def largest(self) -> bool:
        return bool(self.args.get("largest", True))

    @property
    def correction(self) -> float:
        return float(self.args.get("correction", 0))

    @property
    def epsilon(self) -> float:
        return float(self.args.get("epsilon", 0))
