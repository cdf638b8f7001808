"""Each op as a skilled NumPy user would call it. Where there are several, the fastest counts."""

import itertools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy import ndarray

import arrays
from job import Call, Job, Way

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
POOL = ThreadPoolExecutor(CORES)


def squares(x: ndarray, job: Job) -> ndarray:
    if job.whole:
        return np.vdot(x, x)
    every = list(range(x.ndim))
    return np.einsum(x, every, x, every, [axis for axis in every if axis not in job.axes])


def logsumexp(x: ndarray, axes: tuple[int, ...]) -> ndarray:
    top = x.max(axes, keepdims=True)
    shifted = x - top
    return np.log(np.exp(shifted, out=shifted).sum(axes, keepdims=True)) + top


def folds(job: Job) -> dict[str, list[Call]]:
    axes, ddof = job.axes, job.correction

    def over_axes(op: Call) -> list[Call]:
        return [lambda x: op(x, axes)]

    def indexed(op: Call) -> list[Call]:
        return [lambda x: op(x, job.index_axis)]

    def var_mean(x: ndarray) -> object:
        mean = x.mean(axes, keepdims=True)
        return x.var(axes, ddof=ddof, mean=mean), mean

    table = {
        f"nan_{op}": over_axes(getattr(np, f"nan{op}")) for op in ["sum", "mean", "min", "max"]
    }
    return table | {
        "sum": over_axes(np.add.reduce),
        "prod": over_axes(np.multiply.reduce),
        "mean": over_axes(ndarray.mean),
        "min": over_axes(np.minimum.reduce),
        "max": over_axes(np.maximum.reduce),
        "any": over_axes(ndarray.any),
        "all": over_axes(ndarray.all),
        "count_nonzero": over_axes(np.count_nonzero),
        "max_abs": [lambda x: np.abs(x).max(axes)],
        "argmin": indexed(ndarray.argmin),
        "argmax": indexed(ndarray.argmax),
        # The values are a small gather on top.
        "min_with_index": indexed(ndarray.argmin),
        "max_with_index": indexed(ndarray.argmax),
        "min_max": [lambda x: (x.min(axes), x.max(axes))],
        "var": [lambda x: x.var(axes, ddof=ddof)],
        "std": [lambda x: x.std(axes, ddof=ddof)],
        "var_mean": [var_mean],
        "l1_norm": [lambda x: np.abs(x).sum(axes)],
        "l2_norm": [lambda x: np.sqrt(squares(x, job))],
        "sum_squares": [lambda x: squares(x, job)],
        "logsumexp": over_axes(logsumexp),
    }


def selections(job: Job) -> dict[str, list[Call]]:
    axis, k, largest = job.axis, job.k, job.largest

    def partition(x: ndarray, place: int, taken: slice) -> tuple[ndarray, ndarray]:
        indices = x.argpartition(place, axis)[(slice(None),) * axis + (taken,)]
        return np.take_along_axis(x, indices, axis), indices

    def top_k(x: ndarray) -> object:
        place, taken = (-k, slice(-k, None)) if largest else (k - 1, slice(k))
        values, indices = partition(x, place, taken)
        order = values.argsort(axis)
        return [np.take_along_axis(each, order, axis) for each in (values, indices)]

    def kth(x: ndarray) -> object:
        return partition(x, k - 1, slice(k - 1, k))

    return {"top_k": [top_k], "kth": [kth], "median": [kth]}


def segments(job: Job) -> dict[str, list[Call]]:
    """In NumPy's favour, this leaves out mending empty segments and dividing a mean."""

    def by(fold: np.ufunc) -> list[Call]:
        return [lambda x, starts: fold.reduceat(x, starts, job.axis)]

    return {
        "segment_sum": by(np.add),
        "segment_mean": by(np.add),
        "segment_prod": by(np.multiply),
        "segment_min": by(np.minimum),
        "segment_max": by(np.maximum),
    }


def row_ops(job: Job) -> dict[str, list[Call]]:
    axes, epsilon = job.axes, job.epsilon
    count = math.prod(job.shape[axis] for axis in axes)
    beside_rows = tuple(None if axis in axes else slice(None) for axis in range(len(job.shape)))

    def softmax(x: ndarray) -> object:
        y = x - x.max(axes, keepdims=True)
        np.exp(y, out=y)
        y *= 1 / y.sum(axes, keepdims=True)
        return y

    def rms_norm(x: ndarray, weight: ndarray | None = None, out: ndarray | None = None) -> ndarray:
        scale = (squares(x, job) / count + epsilon) ** -0.5
        y = np.multiply(x, scale if job.whole else scale[beside_rows], out=out)
        return y if weight is None else np.multiply(y, weight, out=y)

    def layer_norm(
        x: ndarray, weight: ndarray | None = None, bias: ndarray | None = None
    ) -> object:
        y = x - x.mean(axes, keepdims=True)
        rms_norm(y, weight, out=y)
        return y if bias is None else np.add(y, bias, out=y)

    def cross_entropy(x: ndarray, targets: ndarray) -> object:
        return logsumexp(x, axes) - np.take_along_axis(x, targets, job.axis)

    return {
        "softmax": [softmax],
        "log_softmax": [lambda x: x - logsumexp(x, axes)],
        "layer_norm": [layer_norm],
        "rms_norm": [rms_norm],
        "cross_entropy": [cross_entropy],
    }


def scans(job: Job) -> dict[str, list[Call]]:
    """`cummin` and `cummax` are left out: NumPy gives no indices."""
    axis = job.axis

    def row_by_row(x: ndarray, gate: ndarray | None = None) -> object:
        """A running sum or a recurrence with one call for each row, which suits many columns."""
        states = np.empty_like(x)
        terms, rows = np.moveaxis(x, axis, 0), np.moveaxis(states, axis, 0)
        factors = None if gate is None else np.moveaxis(gate, axis, 0)
        rows[0] = terms[0]
        for at, (last, row) in enumerate(itertools.pairwise(rows), 1):
            kept = last if factors is None else np.multiply(last, factors[at], out=row)
            np.add(kept, terms[at], out=row)
        return states

    by_rows: list[Call] = [row_by_row] * (math.prod(job.shape[axis + 1 :]) >= 64)
    return {
        "cumsum": [lambda x: x.cumsum(axis), *by_rows],
        "cumprod": [lambda x: x.cumprod(axis)],
        "logcumsumexp": [lambda x: np.logaddexp.accumulate(x, axis)],
        "recurrence": by_rows,
    }


def calls(job: Job) -> list[Call]:
    """NumPy itself has neither `bf16` nor gradients."""
    if job.dtype == "bfloat16" or "grad" in job.operands:
        return []
    table = folds(job) | selections(job) | segments(job) | row_ops(job) | scans(job)
    return table.get(job.name, [])


def load(job: Job) -> dict[str, ndarray]:
    """The input, as `x`, and the further operands."""
    tensors = {"x": arrays.view(job)} | arrays.operands(job)
    if "targets" in tensors:
        tensors["targets"] = np.expand_dims(tensors["targets"], job.axis)
    if "offsets" in tensors:
        tensors["starts"] = np.minimum(tensors.pop("offsets")[:-1], job.length - 1)
    return tensors


def plain(job: Job) -> list[Way]:
    operands = load(job)
    x = operands.pop("x")
    return [[partial(call, x, **operands)] for call in calls(job)]


def split(tensors: dict[str, ndarray], axis: int) -> list[dict[str, ndarray]]:
    """A share of `axis` for each core. An operand that is broadcast along it stays whole."""
    back = axis - tensors["x"].ndim
    shares = {
        name: np.array_split(it, CORES, back)
        for name, it in tensors.items()
        if name != "starts" and it.ndim >= -back and it.shape[back] > 1
    }
    return [tensors | {name: it[core] for name, it in shares.items()} for core in range(CORES)]


def split_segments(x: ndarray, starts: ndarray, axis: int) -> list[dict[str, ndarray]]:
    """Whole segments for each core, with about the same number of elements."""
    cuts = np.searchsorted(starts, np.arange(1, CORES) * x.shape[axis] // CORES)
    groups = [group for group in np.split(starts, cuts) if len(group) > 0]
    firsts = [group[0] for group in groups[1:]]
    shares = zip(np.split(x, firsts, axis), groups, [0, *firsts], strict=True)
    return [{"x": piece, "starts": group - first} for piece, group, first in shares]


def threaded(job: Job) -> list[Way]:
    """The same calls on a thread for each core. In NumPy's favour, the results are not joined."""
    tensors = load(job)
    outermost_first = sorted(range(len(job.shape)), key=lambda axis: -job.strides[axis])
    long = [axis for axis in outermost_first if job.shape[axis] >= 2 * CORES]
    axes = [axis for axis in long if axis not in job.axes][:1]
    mergeable = job.name in folds(job) or job.name == "top_k" and job.k * CORES <= job.length
    if mergeable and long and long[0] in job.axes:
        axes.append(long[0])
    splits = [split(tensors, axis) for axis in axes]
    if "starts" in tensors:
        splits.append(split_segments(tensors["x"], tensors["starts"], job.axis))

    def run(call: Call, shares: list[dict[str, ndarray]]) -> object:
        others = [POOL.submit(call, **share) for share in shares[1:]]
        return [call(**shares[0]), *(other.result() for other in others)]

    return [[partial(run, call, shares)] for call in calls(job) for shares in splits]
