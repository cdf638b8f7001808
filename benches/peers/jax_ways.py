"""Each op as a skilled JAX user would write it, under `jax.jit`.

`median`, and `kth` far from both ends, are left out: JAX sorts for them, and is far behind NumPy.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import arrays
from job import Call, Job, Way

# The caller waits for each result, so a hand-off to another thread would only add time.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def widened(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def folds(job: Job) -> dict[str, list[Call]]:
    axes, ddof = job.axes, job.correction

    def with_index(op: Call, position: Call) -> list[Call]:
        return [lambda x: (op(x, axes), position(x, job.index_axis))]

    same = ["sum", "prod", "mean", "min", "max", "any", "all", "count_nonzero"]
    table: dict[str, list[Call]] = {op: [partial(getattr(jnp, op), axis=axes)] for op in same}
    for op in ["sum", "mean", "min", "max"]:
        table[f"nan_{op}"] = [partial(getattr(jnp, f"nan{op}"), axis=axes)]
    return table | {
        "max_abs": [lambda x: jnp.abs(x).max(axes)],
        "argmin": [lambda x: x.argmin(job.index_axis)],
        "argmax": [lambda x: x.argmax(job.index_axis)],
        "min_with_index": with_index(jnp.min, jnp.argmin),
        "max_with_index": with_index(jnp.max, jnp.argmax),
        "min_max": [lambda x: (x.min(axes), x.max(axes))],
        "var": [lambda x: x.var(axes, ddof=ddof)],
        "std": [lambda x: x.std(axes, ddof=ddof)],
        "var_mean": [lambda x: (x.var(axes, ddof=ddof), x.mean(axes))],
        "l1_norm": [lambda x: jnp.abs(x).sum(axes)],
        "l2_norm": [lambda x: jnp.sqrt(jnp.square(widened(x)).sum(axes))],
        "sum_squares": [lambda x: jnp.square(widened(x)).sum(axes)],
        "logsumexp": [lambda x: jax.nn.logsumexp(x, axes)],
    }


def selections(job: Job) -> dict[str, list[Call]]:
    def best(k: int, largest: bool) -> list[Call]:
        # Only `f32` has a fast top-k on a CPU.
        return [lambda x: lax.top_k(widened(x if largest else -x), k, axis=job.axis)]

    from_top = job.length + 1 - job.k
    nearest = min(job.k, from_top)
    return {
        "top_k": best(job.k, job.largest),
        "kth": best(nearest, from_top < job.k) if nearest <= 1024 else [],
    }


def segments(job: Job) -> dict[str, list[Call]]:
    """In JAX's favour, it gets each element's segment, and does not divide a mean."""
    if "offsets" not in job.operands or job.axis != 0:
        return {}
    count = job.operands["offsets"].shape[0] - 1

    def by(op: str) -> list[Call]:
        fold = getattr(jax.ops, f"segment_{op}")
        return [lambda x, ids: fold(x, ids, count, indices_are_sorted=True)]

    table = {f"segment_{op}": by(op) for op in ["sum", "prod", "min", "max"]}
    return table | {"segment_mean": by("sum")}


def row_ops(job: Job) -> dict[str, list[Call]]:
    axes, epsilon = job.axes, job.epsilon

    def rms_norm(x: Array, weight: Array | float = 1.0) -> Array:
        wide = widened(x)
        scale = lax.rsqrt(jnp.square(wide).mean(axes, keepdims=True) + epsilon)
        return (wide * scale * weight).astype(x.dtype)

    def layer_norm(x: Array, weight: Array | float = 1.0, bias: Array | float = 0.0) -> Array:
        wide = widened(x)
        return (rms_norm(wide - wide.mean(axes, keepdims=True), weight) + bias).astype(x.dtype)

    def cross_entropy(x: Array, targets: Array) -> Array:
        chosen = jnp.take_along_axis(x, jnp.expand_dims(targets, job.axis), job.axis)
        return jax.nn.logsumexp(widened(x), axes) - chosen.squeeze(job.axis)

    return {
        "softmax": [lambda x: jax.nn.softmax(widened(x), axes).astype(x.dtype)],
        "log_softmax": [lambda x: jax.nn.log_softmax(widened(x), axes).astype(x.dtype)],
        "layer_norm": [layer_norm],
        "rms_norm": [rms_norm],
        "cross_entropy": [cross_entropy],
    }


def scans(job: Job) -> dict[str, list[Call]]:
    """`cummin` and `cummax` are left out: JAX gives no indices."""
    axis = job.axis

    def stepped(step: Call, *inputs: Array) -> Array:
        """A sequential scan from 0, which suits many columns."""
        rows = [jnp.moveaxis(each, axis, 0) for each in inputs]
        _, states = lax.scan(lambda h, row: (step(h, *row),) * 2, jnp.zeros_like(rows[0][0]), rows)
        return jnp.moveaxis(states, 0, axis)

    def compose(first: tuple[Array, Array], then: tuple[Array, Array]) -> tuple[Array, Array]:
        return first[0] * then[0], first[1] * then[0] + then[1]

    columns = axis + 1 < len(job.shape)
    return {
        "cumsum": [lambda x: x.cumsum(axis), *[partial(stepped, jnp.add)] * columns],
        "cumprod": [lambda x: x.cumprod(axis)],
        "logcumsumexp": [lambda x: lax.cumlogsumexp(x, axis)],
        "recurrence": [
            lambda x, gate: lax.associative_scan(compose, (gate, x), axis=axis)[1],
            lambda x, gate: stepped(lambda h, term, factor: factor * h + term, x, gate),
        ],
    }


def with_backward(call: Call) -> Call:
    def train(x: Array, grad: Array, **operands: Array) -> object:
        learned = {name: it for name, it in operands.items() if name != "targets"}
        y, backward = jax.vjp(lambda x, learned: call(x, **operands | learned), x, learned)
        return y, backward(grad)

    return train


def jitted(job: Job) -> list[Way]:
    table = folds(job) | selections(job) | segments(job) | row_ops(job) | scans(job)
    if job.name not in table:
        return []
    # In JAX's favour, indices and the sums of narrower integers keep to 32 bits.
    jax.config.update("jax_enable_x64", job.dtype.endswith("64"))
    # JAX has no strides, so it gets the axes in memory order and transposes them in the graph.
    order = sorted(range(len(job.shape)), key=lambda axis: -job.strides[axis])
    stored = jnp.array(arrays.view(job).transpose(order))
    operands = arrays.operands(job)
    if (offsets := operands.pop("offsets", None)) is not None:
        operands["ids"] = np.searchsorted(offsets, np.arange(job.length), side="right") - 1
    names, values = list(operands), [jnp.array(it) for it in operands.values()]

    def bind(call: Call) -> Way:
        def graph(x: Array, *rest: Array) -> object:
            step = with_backward(call) if "grad" in names else call
            outputs = step(x.transpose(np.argsort(order)), **dict(zip(names, rest, strict=True)))
            return jax.tree.leaves(outputs)

        run = jax.jit(graph)
        run(stored, *values)
        # All outputs of one graph are ready at once.
        return [lambda: run(stored, *values)[0].block_until_ready()]

    return [bind(call) for call in table[job.name]]
