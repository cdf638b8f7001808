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

    def squares(x: np.ndarray) -> np.ndarray:
        if whole:
            return np.asarray(np.dot(x.reshape(-1), x.reshape(-1)))
        every = list(range(x.ndim))
        kept = [axis for axis in every if axis not in axes]
        return np.asarray(np.einsum(x, every, x, every, kept))

    def logsumexp(x: np.ndarray) -> object:
        top = x.max(axes, keepdims=True)
        shifted = x - top
        return np.log(np.exp(shifted, out=shifted).sum(axes, keepdims=True)) + top

    def partition(x: np.ndarray, place: int, taken: range) -> tuple[np.ndarray, np.ndarray]:
        indices = np.argpartition(x, place, axes[0]).take(taken, axes[0])
        return np.take_along_axis(x, indices, axes[0]), indices

    def top_k(x: np.ndarray) -> object:
        first = x.shape[axes[0]] - job.k if job.largest else 0
        place = first if job.largest else job.k - 1
        values, indices = partition(x, place, range(first, first + job.k))
        order = np.argsort(values, axes[0])
        return [np.take_along_axis(each, order, axes[0]) for each in (values, indices)]

    def kth(k: int) -> list[Call]:
        return [lambda x: partition(x, k - 1, range(k - 1, k))]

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
        "top_k": [top_k],
        "kth": kth(job.k),
        "median": kth((job.shape[axes[0]] + 1) // 2) if axes else [],
    }
    return table.get(job.name, [])


def segmented_calls(job: Job, offsets: np.ndarray) -> list[Call]:
    """In NumPy's favour, this leaves out mending empty segments and dividing a mean."""
    folds = {"sum": "add", "mean": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
    if job.name not in folds:
        return []
    fold, axis = getattr(np, folds[job.name]), job.axes[0]
    starts = np.minimum(offsets[:-1], job.shape[axis] - 1)
    return [lambda x: fold.reduceat(x, starts, axis)]


def ways(job: Job, input_file: Path) -> list[Way]:
    if job.dtype == "bfloat16":
        return []
    buffer = np.fromfile(input_file, dtype=job.dtype)[job.offset :]
    strides = [stride * buffer.itemsize for stride in job.strides]
    view = np.lib.stride_tricks.as_strided(buffer, job.shape, strides)

    def bind(call: Call) -> Way:
        return lambda _copy: call(view)

    if job.segmented:
        offsets = np.fromfile(input_file.with_suffix(".offsets"), dtype=np.int64)
        return [bind(call) for call in segmented_calls(job, offsets)]
    return [bind(call) for call in calls(job)]
