"""Operators that put tensors side by side, or a border around one."""

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.tflite.activations import activated
from qdialect.frontends.tflite.constants import folded, integers_of
from qdialect.frontends.tflite.nodes import Operator, all_present, axes_of, converts
from qdialect.ir.dtypes import F32, U8
from qdialect.ir.errors import Error
from qdialect.ir.types import quantization_of
from qdialect.profiles.grid import Grid


@converts("CONCATENATION", inputs=1, optional=None)
def concatenation(op: Operator, *inputs: Tensor | None) -> Tensor:
    """Any type. Only uint8 inputs may have unequal scales."""
    parts = [_on_result_grid(op, x) for x in all_present(inputs)]
    [axis] = axes_of([op.options["axis"]], len(parts[0].shape))
    return activated(op, folded(q.concatenate(parts, axis)))


def _on_result_grid(op: Operator, x: Tensor) -> Tensor:
    """Only the uint8 kernel rescales, and it does so in float32, unlike QUANTIZE."""
    source, target = quantization_of(x.element), quantization_of(op.to)
    if x.element == op.to:
        return x
    if not (source and target and source.storage == target.storage == U8):
        raise Error(f"cannot join {x.element} into {op.to}; only uint8 is rescaled")
    if not (source.is_per_tensor and target.is_per_tensor):
        raise Error("needs one scale for each whole tensor")
    ratio = source.scale * (1 / target.scale)
    steps = q.storage_cast(x).to(F32) * ratio - source.zero_point.astype(F32) * ratio
    return q.storage_cast(Grid.of_type(target, x.shape).round(steps, "half_away"), op.to)


@converts("PACK", inputs=1, optional=None)
def pack(op: Operator, *inputs: Tensor | None) -> Tensor:
    """Any type."""
    op.options.ignore("values_count")  # It repeats the number of inputs.
    parts = all_present(inputs)
    [axis] = axes_of([op.options["axis"]], len(parts[0].shape) + 1)
    slabs = [folded(q.reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]])) for x in parts]
    return folded(q.concatenate(slabs, axis))


@converts("PAD", "PADV2", inputs=2, optional=1)
def pad(op: Operator, x: Tensor, paddings: Tensor, fill: Tensor | None = None) -> Tensor:
    """Any type; constant amounts."""
    amounts = integers_of(paddings, "paddings")
    scalar = None if fill is None else folded(q.reshape(q.storage_cast(fill, op.to), []))
    return q.pad(q.storage_cast(x, op.to), amounts[::2], amounts[1::2], scalar)


@converts("MIRROR_PAD", inputs=2)
def mirror_pad(op: Operator, x: Tensor, paddings: Tensor) -> Tensor:
    """Any type, in both modes; constant amounts."""
    amounts, mode = integers_of(paddings, "paddings"), op.options["mode"]
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise Error(f"the mode cannot be {mode}")
    repeat_edge = mode == "SYMMETRIC"
    return op.copied(layers.mirror_pad(x, amounts[::2], amounts[1::2], repeat_edge=repeat_edge))


@converts("TILE", inputs=2)
def tile(op: Operator, x: Tensor, multiples: Tensor) -> Tensor:
    """Any type; constant counts."""
    return op.copied(layers.tile(x, integers_of(multiples, "multiples")))
