"""Each op as a skilled PyTorch user would call it. Where there are several, the fastest counts."""

import math
from collections.abc import Callable
from pathlib import Path

import torch

from job import Job, Way

Call = Callable[[torch.Tensor], object]


def calls(job: Job) -> list[Call]:
    axes, correction = job.axes, job.correction
    whole = len(axes) == len(job.shape)

    def norm(order: float) -> Call:
        return lambda x: torch.linalg.vector_norm(x, order, axes)

    def indexed(name: str) -> Call:
        if whole:
            return lambda x: getattr(x.reshape(-1), name)(0)
        return lambda x: getattr(x, name)(job.index_axis)

    def mean(x: torch.Tensor) -> object:
        return x.mean(axes, dtype=None if x.is_floating_point() else torch.float32)

    def extremes(x: torch.Tensor) -> object:
        return x.amin(axes), x.amax(axes)

    def dot(x: torch.Tensor) -> object:
        return torch.dot(x.reshape(-1), x.reshape(-1))

    table: dict[str, list[Call]] = {
        "sum": [lambda x: x.sum(axes)],
        "prod": [indexed("prod")],
        "mean": [mean],
        "min": [lambda x: x.amin(axes)],
        "max": [lambda x: x.amax(axes)],
        "max_abs": [norm(math.inf), lambda x: x.abs().amax(axes)],
        "any": [lambda x: x.any(axes)],
        "all": [lambda x: x.all(axes)],
        "argmin": [indexed("argmin"), indexed("min")],
        "argmax": [indexed("argmax"), indexed("max")],
        "min_with_index": [indexed("min")],
        "max_with_index": [indexed("max")],
        "count_nonzero": [lambda x: x.count_nonzero(axes)],
        "min_max": [lambda x: x.aminmax(dim=job.index_axis), extremes],
        "var": [lambda x: x.var(axes, correction=correction)],
        "std": [lambda x: x.std(axes, correction=correction)],
        "var_mean": [lambda x: torch.var_mean(x, axes, correction=correction)],
        "l1_norm": [norm(1)],
        "l2_norm": [norm(2)] + [dot] * whole,
        "sum_squares": [norm(2)] + [dot] * whole,
        "logsumexp": [lambda x: x.logsumexp(axes)],
        "top_k": [lambda x: x.topk(job.k, axes[0], job.largest)],
        "kth": [lambda x: x.kthvalue(job.k, axes[0])],
        "median": [lambda x: x.median(axes[0])],
        "nan_sum": [lambda x: x.nansum(axes)],
        "nan_mean": [lambda x: x.nanmean(axes)],
    }
    return table.get(job.name, [])


def segmented_calls(job: Job, offsets: torch.Tensor) -> list[Call]:
    if job.name not in ["sum", "mean", "min", "max", "prod"]:
        return []
    axis = job.axes[0]
    each = offsets.expand(*job.shape[:axis], -1).contiguous()
    found: list[Call] = [
        lambda x: torch.segment_reduce(x, job.op, offsets=each, axis=axis, unsafe=True)
    ]
    if axis == 0 and len(job.shape) == 2 and job.op in ["sum", "mean", "max"]:
        rows = torch.arange(job.shape[0], device=offsets.device)
        bag = torch.nn.functional.embedding_bag
        found.append(lambda x: bag(rows, x, offsets, mode=job.op, include_last_offset=True))
    return found


def read(file: Path, dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(bytearray(file.read_bytes()), dtype=dtype)


def ways(job: Job, input_file: Path, device: str) -> list[Way]:
    buffer = read(input_file, getattr(torch, job.dtype))
    copies = [
        buffer.to(device, copy=True).as_strided(job.shape, job.strides, job.offset)
        for _ in range(job.copies)
    ]

    def bind(call: Call) -> Way:
        return lambda copy: call(copies[copy])

    if job.segmented:
        offsets = read(input_file.with_suffix(".offsets"), torch.int64).to(device)
        return [bind(call) for call in segmented_calls(job, offsets)]
    return [bind(call) for call in calls(job)]


def device_time_us(call: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3
