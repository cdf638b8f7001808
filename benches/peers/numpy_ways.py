"""Each op as a skilled NumPy user would call it. Where there are several, the fastest counts."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from job import Job, Way

Call = Callable[[np.ndarray], object]


def calls(job: Job) -> list[Call]:
    axes, ddof = job.axes, job.correction
    whole = len(axes) == len(job.shape)

    def plain(name: str) -> list[Call]:
        return [lambda x: getattr(np, name)(x, axis=axes)]

    def indexed(name: str) -> list[Call]:
        return [lambda x: getattr(x, name)(job.index_axis)]

    def var_mean(x: np.ndarray) -> object:
        mean = x.mean(axes, keepdims=True)
        return x.var(axes, ddof=ddof, mean=mean), mean

    def squares(x: np.ndarray) -> object:
        if whole:
            return np.dot(x.reshape(-1), x.reshape(-1))
        every = list(range(x.ndim))
        return np.einsum(x, every, x, every, [axis for axis in every if axis not in axes])

    def logsumexp(x: np.ndarray) -> object:
        top = x.max(axes, keepdims=True)
        shifted = x - top
        return np.log(np.exp(shifted, out=shifted).sum(axes, keepdims=True)) + top

    same = ["sum", "prod", "mean", "min", "max", "any", "all", "count_nonzero"]
    table: dict[str, list[Call]] = {name: plain(name) for name in same}
    table |= {f"nan_{name}": plain(f"nan{name}") for name in ["sum", "mean", "min", "max"]}
    table |= {
        "max_abs": [lambda x: np.abs(x).max(axes)],
        "argmin": indexed("argmin"),
        "argmax": indexed("argmax"),
        # The values are a small gather on top.
        "min_with_index": indexed("argmin"),
        "max_with_index": indexed("argmax"),
        "min_max": [lambda x: (x.min(axes), x.max(axes))],
        "var": [lambda x: x.var(axes, ddof=ddof)],
        "std": [lambda x: x.std(axes, ddof=ddof)],
        "var_mean": [var_mean],
        "l1_norm": [lambda x: np.abs(x).sum(axes)],
        "l2_norm": [lambda x: np.sqrt(squares(x))],
        "sum_squares": [squares],
        "logsumexp": [logsumexp],
    }
    return table.get(job.name, [])


def ways(job: Job, input_file: Path) -> list[Way]:
    if job.dtype == "bfloat16":
        return []
    buffer = np.fromfile(input_file, dtype=job.dtype)[job.offset :]
    strides = [stride * buffer.itemsize for stride in job.strides]
    view = np.lib.stride_tricks.as_strided(buffer, job.shape, strides)

    def bind(call: Call) -> Way:
        return lambda _copy: call(view)

    return [bind(call) for call in calls(job)]
