"""The arguments and results of the exported function, and what its module says that it needs."""

from dataclasses import replace

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    StringAttr,
    TensorType,
    i16,
)
from xdsl.dialects.tosa import RoundingMode, RoundingModeAttr
from xdsl.ir import Attribute, Block, SSAValue

from qdialect.ir import dtypes, types
from qdialect.ir.dtypes import BF16, BOOL, F16, F32, I8, I16, I32, I64, U8, U16, DType
from qdialect.ir.interval import Interval
from qdialect.passes.tosa.exporting.emitter import Emitter, Inexpressible
from qdialect.passes.tosa.exporting.words import Word
from qdialect.tosa.attributes import ShapeType, TargetEnvAttr
from qdialect.tosa.dense import I48

_LEVEL_RANK, _LEVEL_KERNEL = 6, 8192
"""The limits of the level "8k"."""


def _element(dtype: DType) -> Attribute:
    if dtype not in (BOOL, I8, I16, I32, U8, U16, F16, BF16, F32):
        raise Inexpressible(f"TOSA has no {dtype}")
    return dtypes.to_type(dtype)


def _change_sign(out: Emitter, value: SSAValue, dtype: DType) -> SSAValue:
    """Between unsigned integers and the signed ones that are less by half of their range."""
    width, is_to_unsigned = dtypes.bits(dtype), dtype in dtypes.UNSIGNED
    signless = dtypes.to_type(dtypes.integer(width))
    zero_points = [out.constant([bits], signless) for bits in (-(1 << (width - 1)), 0)]
    one = [out.constant([1 << 30], dtypes.to_type(I32)), out.constant([30], dtypes.to_type(I8))]
    return out.op(
        "rescale",
        [value, *one, *(reversed(zero_points) if is_to_unsigned else zero_points)],
        types.tensor(types.shape_of(value.type), dtype),
        scale32=True,
        rounding_mode=RoundingModeAttr(RoundingMode.SINGLE_ROUND),
        per_channel=False,
        input_unsigned=not is_to_unsigned,
        output_unsigned=is_to_unsigned,
    )


def argument(out: Emitter, type: Attribute) -> Word:
    """Adds an argument. A quantized type becomes its storage type."""
    dtype = types.dtype_of(type)
    stored = types.tensor(types.shape_of(type), _element(dtype))
    value = out.block.insert_arg(stored, len(out.block.args))
    word = Word(out, value, None if dtype in dtypes.FLOATS else Interval.of_dtype(dtype))
    if dtype not in dtypes.UNSIGNED:
        return word
    signed = dtypes.integer(dtypes.bits(dtype))
    return replace(word, value=_change_sign(out, value, signed), offset=dtypes.limits(signed)[0])


def result(x: Word, dtype: DType) -> SSAValue:
    if dtype == I64 and x.element == I48 and x.view is None:
        return x.value
    element = _element(dtype)
    if dtype not in dtypes.UNSIGNED:
        return x.held_as(element).value
    signed = dtypes.integer(dtypes.bits(dtype))
    shifted = x.held_as(dtypes.to_type(signed), dtypes.limits(signed)[0])
    return _change_sign(x.out, shifted.value, dtype)


def target_of(block: Block) -> TargetEnvAttr | None:
    """The part of the standard that has the ops of `block`; `None` if MLIR's default does."""
    tensors = [t for op in block.ops for t in op.operand_types if isinstance(t, TensorType)]
    elements = {type.element_type for type in tensors}
    properties = [value for op in block.ops for value in op.properties.values()]
    steps = [max(p.get_values(), default=0) for p in properties if isinstance(p, DenseArrayBase)]
    kernels = [
        max(types.static(types.shape_of(op.operands[1].type)[:-1])) * max(dilations.get_values())
        for op in block.ops
        if isinstance(dilations := op.properties.get("dilation"), DenseArrayBase)
    ]
    # LLVM 22 takes the length of a shape for a rank, even the 8 amounts that pad 4 axes.
    lengths = [t.rank.data for op in block.ops for t in op.result_types if isinstance(t, ShapeType)]
    ranks = [*lengths, *(len(type.shape) for type in tensors)]
    is_modest = max([0, *steps, *kernels]) <= _LEVEL_KERNEL and max([0, *ranks]) <= _LEVEL_RANK
    profiles = {"pro_int": True, "pro_fp": any(isinstance(e, AnyFloat) for e in elements)}
    extensions = {
        "int16": not elements.isdisjoint({i16, I48}),
        "bf16": dtypes.to_type(BF16) in elements,
        "doubleround": RoundingModeAttr(RoundingMode.DOUBLE_ROUND) in properties,
    }
    # MLIR cannot parse an empty list of extensions.
    if not any(extensions.values()):
        if is_modest:
            return None
        extensions["int16"] = True
    return TargetEnvAttr(
        StringAttr("1.0"),
        StringAttr("8k" if is_modest else "none"),
        *(
            ArrayAttr([StringAttr(name) for name, is_used in parts.items() if is_used])
            for parts in (profiles, extensions)
        ),
    )
