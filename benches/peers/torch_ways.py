"""Each op as a skilled PyTorch user would call it. Where there are several, the fastest counts."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from job import Call, Job, Way

#: For these the compiler only calls the eager kernel.
NOT_COMPILED = ("top_k", "kth", "median", "segment_", "recurrence")


def folds(job: Job) -> dict[str, list[Call]]:
    axes, correction = job.axes, job.correction

    def norm(order: float) -> Call:
        return lambda x: torch.linalg.vector_norm(x, order, axes)

    def indexed(op: Call) -> Call:
        if job.whole and len(axes) != 1:
            return lambda x: op(x.reshape(-1), 0)
        return lambda x: op(x, job.index_axis)

    def dot(x: Tensor) -> object:
        return torch.dot(x.reshape(-1), x.reshape(-1))

    mean_type = None if "float" in job.dtype else torch.float32
    return {
        "sum": [lambda x: x.sum(axes)],
        "prod": [indexed(torch.prod)],
        "mean": [lambda x: x.mean(axes, dtype=mean_type)],
        "min": [lambda x: x.amin(axes)],
        "max": [lambda x: x.amax(axes)],
        "max_abs": [lambda x: x.abs().amax(axes), norm(math.inf)],
        "any": [lambda x: x.any(axes)],
        "all": [lambda x: x.all(axes)],
        "argmin": [indexed(torch.argmin), indexed(torch.min)],
        "argmax": [indexed(torch.argmax), indexed(torch.max)],
        "min_with_index": [indexed(torch.min)],
        "max_with_index": [indexed(torch.max)],
        "count_nonzero": [lambda x: x.count_nonzero(axes)],
        "min_max": [
            lambda x: (x.amin(axes), x.amax(axes)),
            lambda x: x.aminmax(dim=job.index_axis),
        ],
        "var": [lambda x: x.var(axes, correction=correction)],
        "std": [lambda x: x.std(axes, correction=correction)],
        "var_mean": [lambda x: torch.var_mean(x, axes, correction=correction)],
        "l1_norm": [norm(1)],
        "l2_norm": [norm(2)] + [dot] * job.whole,
        "sum_squares": [norm(2)] + [dot] * job.whole,
        "logsumexp": [lambda x: x.logsumexp(axes)],
        "nan_sum": [lambda x: x.nansum(axes)],
        "nan_mean": [lambda x: x.nanmean(axes)],
    }


def selections(job: Job) -> dict[str, list[Call]]:
    axis, k, largest = job.axis, job.k, job.largest
    from_top = job.length + 1 - k
    near_an_end: list[Call] = [lambda x: x.topk(min(k, from_top), axis, from_top < k)]
    return {
        "top_k": [lambda x: x.topk(k, axis, largest)],
        "kth": [lambda x: x.kthvalue(k, axis), *near_an_end * (min(k, from_top) <= 1024)],
        "median": [lambda x: x.median(axis)],
    }


def segments(job: Job, device: str) -> dict[str, list[Call]]:
    if "offsets" not in job.operands:
        return {}

    def reduce(x: Tensor, offsets: Tensor) -> object:
        each = offsets.expand(*x.shape[: job.axis], -1).contiguous()
        return torch.segment_reduce(x, job.op, offsets=each, axis=job.axis, unsafe=True)

    table: dict[str, list[Call]] = {
        f"segment_{op}": [reduce] for op in ["sum", "mean", "min", "max", "prod"]
    }
    if job.axis == 0 and len(job.shape) == 2:
        rows = torch.arange(job.length, device=device)

        def bag(x: Tensor, offsets: Tensor) -> object:
            return functional.embedding_bag(rows, x, offsets, mode=job.op, include_last_offset=True)

        for op in ["sum", "mean", "max"]:
            table[f"segment_{op}"].append(bag)
    return table


def row_ops(job: Job) -> dict[str, list[Call]]:
    axis, row, epsilon = job.axis, job.shape[job.axis :], job.epsilon

    def loss(x: Tensor, targets: Tensor) -> object:
        return functional.cross_entropy(x, targets, reduction="none")

    return {
        "softmax": [lambda x: x.softmax(axis)],
        "log_softmax": [lambda x: x.log_softmax(axis)],
        "layer_norm": [
            lambda x, weight=None, bias=None: functional.layer_norm(x, row, weight, bias, epsilon)
        ],
        "rms_norm": [lambda x, weight=None: functional.rms_norm(x, row, weight, epsilon)],
        "cross_entropy": [loss],
    }


def scans(job: Job) -> dict[str, list[Call]]:
    axis = job.axis

    def recurrence(x: Tensor, gate: Tensor) -> object:
        states = torch.empty_like(x)
        state = torch.zeros_like(x.select(axis, 0))
        for term, factor, out in zip(*(it.unbind(axis) for it in (x, gate, states)), strict=True):
            state = torch.addcmul(term, factor, state, out=out)
        return states

    return {
        "cumsum": [lambda x: x.cumsum(axis)],
        "cumprod": [lambda x: x.cumprod(axis)],
        "cummin": [lambda x: x.cummin(axis)],
        "cummax": [lambda x: x.cummax(axis)],
        "logcumsumexp": [lambda x: x.logcumsumexp(axis)],
        "recurrence": [recurrence],
    }


def calls(job: Job, device: str) -> list[Call]:
    if job.op == "global_norm":
        return [lambda x: torch.linalg.vector_norm(torch.stack(torch._foreach_norm(x)))]
    table = folds(job) | selections(job) | segments(job, device) | row_ops(job) | scans(job)
    return table.get(job.name, [])


def read(file: Path, dtype: str, device: str) -> Tensor:
    stored = torch.frombuffer(bytearray(file.read_bytes()), dtype=getattr(torch, dtype))
    return stored.to(device, copy=True)


def bind(job: Job, device: str, found: list[Call]) -> list[Way]:
    """Gives each call its operands, and a backward pass if the job has a `grad`."""
    if not found:
        return []
    copies = [
        read(job.file, job.dtype, device).as_strided(job.shape, job.strides, job.offset)
        for _ in range(job.copies)
    ]
    operands = {
        name: read(it.file, it.dtype, device).view(it.shape) for name, it in job.operands.items()
    }
    if job.op == "global_norm":
        bounds = list(itertools.pairwise(operands["offsets"].tolist()))
        lists = [[x[start:end].clone() for start, end in bounds] for x in copies]
        return [[partial(call, tensors) for tensors in lists] for call in found]
    if (grad := operands.pop("grad", None)) is None:
        return [[partial(call, x, **operands) for x in copies] for call in found]

    learned = [it.requires_grad_() for it in operands.values() if it.is_floating_point()]

    def train(call: Call, x: Tensor) -> object:
        y = call(x, **operands)
        return y, torch.autograd.grad(y, [x, *learned], grad)

    return [[partial(train, call, x.detach().requires_grad_()) for x in copies] for call in found]


def eager(job: Job, device: str) -> list[Way]:
    return bind(job, device, calls(job, device))


def compiled(job: Job, device: str) -> list[Way]:
    """The first call of the op under `torch.compile`, which takes seconds for each."""
    found = [] if job.name.startswith(NOT_COMPILED) else calls(job, device)[:1]
    # Past a few shapes of one function, it would go back to eager mode.
    torch.compiler.reset()
    ways = bind(job, device, [torch.compile(call, dynamic=False, fullgraph=True) for call in found])
    for way in ways:
        way[0]()
    return ways


def device_time_us(call: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3
