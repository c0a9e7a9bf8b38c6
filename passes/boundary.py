"""`q-boundary`: other types for a program's inputs and outputs, around the same body."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from qdialect import q
from qdialect.builder import Tensor, building, placed
from qdialect.ir import dtypes, program
from qdialect.ir.dtypes import FLOATS, INTEGERS, SIGNED, DType
from qdialect.ir.errors import Error
from qdialect.ir.io_types import IODataType, IOTypeLike
from qdialect.ir.state import input_count, output_count
from qdialect.ir.types import (
    Quantization,
    QuantizedType,
    dtype_of,
    element_of,
    quantization_of,
    shape_of,
    tensor,
)
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp, StorageCastOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.passes.editing import clean


def regridded(grid: Quantization, storage: DType) -> QuantizedType | None:
    """A type that holds the real numbers of `grid` in `storage`, unless that is too narrow."""
    grows = dtypes.bits(storage) - dtypes.bits(grid.storage)
    if grows < 0:
        return None
    least, greatest = dtypes.limits(storage)
    shift = 0 if grows and storage in SIGNED else least - dtypes.limits(grid.storage)[0]
    if not grows:
        least, greatest = grid.minimum + shift, grid.maximum + shift
    zero_points = tuple(zero_point + shift for zero_point in grid.zero_points)
    return QuantizedType(
        replace(grid, storage=storage, minimum=least, maximum=greatest, zero_points=zero_points)
    )


def outer_element(inner: Attribute, wanted: IODataType) -> Attribute | None:
    """What `wanted` makes of the elements of the body's type `inner`, if it applies to them."""
    grid, dtype = quantization_of(inner), dtype_of(inner)
    if grid and wanted.is_quantized:
        return regridded(grid, wanted.dtype)
    if wanted.dtype in FLOATS:
        applies = grid is not None or dtype in FLOATS
    else:
        applies = not grid and not wanted.is_quantized and {dtype, wanted.dtype} <= INTEGERS
    return wanted.element() if applies else None


def convert(x: Tensor, to: Attribute, profile: str | None) -> Tensor:
    """`x` as elements `to`. Two quantized types differ only in storage and zero point."""
    source, target = quantization_of(x.element), quantization_of(to)
    if x.element == to:
        return x
    if source and target:
        shift = target.zero_points[0] - source.zero_points[0]
        codes = q.requant(q.storage_cast(x), 1, 0, zero_point=shift, to=target.storage)
        is_narrow = (target.minimum, target.maximum) != dtypes.limits(target.storage)
        if is_narrow and dtypes.bits(source.storage) > dtypes.bits(target.storage):
            codes = q.clamp(codes, target.minimum, target.maximum)
        return q.storage_cast(codes, to)
    if target:
        return q.quantize(x.to(target.expressed), to, profile=profile)
    return (q.dequantize(x, profile=profile) if source else x).to(to)


def nearest_profile(value: SSAValue, *, downstream: bool) -> str | None:
    """The profile of the nearest quantized op that reads `value`, or that it comes from."""
    values, seen = [value], {value}
    for current in values:
        for op in [use.operation for use in current.uses] if downstream else [current.owner]:
            if isinstance(op, ProfiledOp) and op.is_quantized:
                return op.profile.data
            if isinstance(op, QOp):
                further = [v for v in (op.results if downstream else op.operands) if v not in seen]
                seen.update(further)
                values += further
    return None


def has_run_time_grid(value: SSAValue) -> bool:
    """Whether `value` is a run-time scale or zero point, or the codes that those describe."""
    for op in (value.owner, *(use.operation for use in value.uses)):
        if isinstance(op, ProfiledOp) and op.has_run_time_scales:
            *inputs, last = op.grouped(op.operands)
            if any(value in g for g in (*inputs, [op.result, *last]) if len(g) > 1):
                return True
    return False


def is_wrapper(op: object, conversion: type[QOp], wanted: IODataType) -> bool:
    """Whether `op` only stands between the boundary and codes that `wanted` should describe."""
    kinds = (StorageCastOp, conversion) if wanted.is_quantized else (StorageCastOp,)
    return isinstance(op, kinds) and len(op.operands) == 1


def change_input(block: Block, index: int, wanted: IODataType) -> bool:
    """Returns whether the input now has the type `wanted`."""
    old = block.args[index]
    users = [use.operation for use in old.uses]
    inner: list[SSAValue] = [old]
    if not quantization_of(old.type) and all(is_wrapper(op, QuantizeOp, wanted) for op in users):
        results = [op.results[0] for op in users]
        inner = list(results) if len({value.type for value in results}) == 1 else inner
    element = None if has_run_time_grid(old) else outer_element(inner[0].type, wanted)
    if element is None or dtype_of(old.type) == wanted.dtype:
        return dtype_of(old.type) == wanted.dtype
    profile = nearest_profile(inner[0], downstream=True)
    new = block.insert_arg(tensor(shape_of(old.type), element), index)
    first = block.first_op
    assert first is not None
    with building(lambda op: block.insert_op_before(op, first)):
        converted = placed(convert(Tensor(new), element_of(inner[0].type), profile))
    for value in inner:
        value.replace_all_uses_with(converted)
        if isinstance(value.owner, Operation):
            block.erase_op(value.owner)
    new.name_hint = old.name_hint
    block.erase_arg(old)
    return True


def change_output(block: Block, index: int, wanted: IODataType) -> bool:
    """Returns whether the output now has the type `wanted`."""
    end = block.last_op
    assert end is not None
    old = inner = end.operands[index]
    if not quantization_of(old.type) and is_wrapper(old.owner, DequantizeOp, wanted):
        assert isinstance(old.owner, Operation)
        inner = old.owner.operands[0]
    element = None if has_run_time_grid(old) else outer_element(inner.type, wanted)
    if element is None or dtype_of(old.type) == wanted.dtype:
        return dtype_of(old.type) == wanted.dtype
    with building(lambda op: block.insert_op_before(op, end)):
        profile = nearest_profile(inner, downstream=False)
        end.operands[index] = placed(convert(Tensor(inner), element, profile))
    return True


def change_boundary(
    module: ModuleOp, input_type: IOTypeLike | None, output_type: IOTypeLike | None
) -> None:
    """Changes each input and output that the type applies to; raises if there is none."""
    function = program.entry_function(module)
    block = function.body.block
    for role, given, change, count in (
        ("input", input_type, change_input, input_count(function)),
        ("output", output_type, change_output, output_count(function)),
    ):
        if given is None:
            continue
        wanted = IODataType.parse(given)
        described = f"{wanted.name} ({wanted.dtype})"
        if not sum(change(block, index, wanted) for index in range(count)):
            values = block.args if role == "input" else program.returned(function)
            found = ", ".join(str(element_of(value.type)) for value in values[:count]) or "none"
            raise Error(f"no {role} can become {described}; the {role}s hold {found}")
    clean(block)
    results = [value.type for value in program.returned(function)]
    function.function_type = FunctionType.from_lists(block.arg_types, results)


@dataclass(frozen=True)
class BoundaryPass(ModulePass):
    """Changes the types of inputs and outputs: `q-boundary{input=float output=quantized_uint8}`."""

    name = "q-boundary"

    input: str | int | None = None
    output: str | int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.input is not None or self.output is not None:
            change_boundary(op, self.input, self.output)
