"""Ops that only move elements. They take any element type here."""

import math

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr

from qdialect import q
from qdialect.builder import Tensor
from qdialect.ir.types import format_shape, static
from qdialect.passes.tosa.importing.source import (
    Source,
    check_rank,
    converts,
    error_if,
    reshaped,
    scalar,
    type_name,
)
from qdialect.tosa import dense


def _check_one_type(op: Source) -> None:
    op.check_same(op.result_type)


def _check_count(x: Tensor, values: list[int], role: str, per_axis: int = 1) -> None:
    needed = per_axis * len(x.shape)
    error_if(len(values) != needed, f"`{role}` needs {needed} values, not {len(values)}")


@converts("const")
def _constant(op: Source) -> Tensor:
    values = op.op.properties["values"]
    assert isinstance(values, DenseIntOrFPElementsAttr)
    # Codes of an unsigned quantized type may be written as signless integers.
    stated = type_name(values.type)
    error_if(
        stated.removeprefix("u") != op.result_type.removeprefix("u"),
        f"the values are {stated}, the result {op.result_type}",
    )
    return q.constant(dense.to_array(values).view(op.dtype))


@converts("identity")
def _identity(op: Source, x: Tensor) -> Tensor:
    _check_one_type(op)
    return x


@converts("reshape")
def _reshape(op: Source, x: Tensor, shape: list[int]) -> Tensor:
    _check_one_type(op)
    error_if(
        shape.count(-1) > 1 or any(size < 1 and size != -1 for size in shape),
        f"the sizes must be positive, but for one -1, unlike {shape}",
    )
    if None not in x.shape:
        count, known = math.prod(static(x.shape)), abs(math.prod(shape))
        error_if(
            count % known if -1 in shape else count != known,
            f"cannot reshape {format_shape(x.shape)} to {shape}",
        )
    return reshaped(x, shape)


@converts("transpose")
def _transpose(op: Source, x: Tensor) -> Tensor:
    _check_one_type(op)
    order = op.integers("perms", len(x.shape))
    error_if(sorted(order) != list(range(len(order))), f"{order} is not a permutation")
    return q.transpose(x, order)


@converts("reverse")
def _reverse(op: Source, x: Tensor) -> Tensor:
    _check_one_type(op)
    return q.slice(x, [slice(None)] * op.axis(x) + [slice(None, None, -1)])


@converts("slice")
def _slice(op: Source, x: Tensor, starts: list[int], sizes: list[int]) -> Tensor:
    """A size of -1 is MLIR's way to ask for the rest of an axis."""
    _check_one_type(op)
    _check_count(x, starts, "start")
    _check_count(x, sizes, "size")
    for whole, start, size in zip(x.shape, starts, sizes):
        error_if(
            start < 0 or size < -1 or size == 0 or start + abs(size) > (whole or math.inf),
            f"sizes {sizes} from {starts} do not lie within {format_shape(x.shape)}",
        )
    return q.slice(x, [slice(a, None if n == -1 else a + n) for a, n in zip(starts, sizes)])


@converts("pad")
def _pad(op: Source, x: Tensor, padding: list[int], fill: Tensor) -> Tensor:
    _check_one_type(op)
    _check_count(x, padding, "padding", 2)
    error_if(min(padding, default=0) < 0, f"the padding cannot be negative, as in {padding}")
    return q.pad(x, padding[::2], padding[1::2], scalar(fill, "pad_const"))


@converts("tile")
def _tile(op: Source, x: Tensor, multiples: list[int]) -> Tensor:
    _check_one_type(op)
    _check_count(x, multiples, "multiples")
    error_if(min(multiples, default=1) < 1, f"the multiples must be positive, not {multiples}")
    for axis, count in enumerate(multiples):
        if count > 1:
            outer, size, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            if size is None:
                error_if(
                    count >= 1 << 16, "cannot repeat a `?` axis so often; give the input shapes"
                )
                x = q.concatenate([x] * count, axis)
            else:
                once = q.reshape(x, [*outer, 1, size, *inner])
                copies = q.broadcast(once, [*outer, count, size, *inner])
                x = q.reshape(copies, [*outer, count * size, *inner])
    return x


@converts("concat")
def _concatenate(op: Source, *inputs: Tensor) -> Tensor:
    error_if(not inputs, "needs an input")
    _check_one_type(op)
    return q.concatenate(inputs, op.axis(inputs[0]))


def _check_indexing(op: Source, values: Tensor, indices: Tensor) -> None:
    name = op.result_type
    op.check_types(f"{name} i32 {name}" if op.name == "gather" else f"{name} i32 {name} {name}")
    check_rank(values, 3, "the values")
    check_rank(indices, 2, "the indices")


@converts("gather")
def _gather(op: Source, values: Tensor, indices: Tensor) -> Tensor:
    _check_indexing(op, values, indices)
    return q.gather(values, indices, axis=1, batch_axes=1)


@converts("scatter")
def _scatter(op: Source, values: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    _check_indexing(op, values, indices)
    check_rank(updates, 3, "the input")
    return q.scatter(values, indices, updates, axis=1, batch_axes=1)
