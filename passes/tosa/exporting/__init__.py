"""`q-to-tosa`: each op is expanded by its profile's recipe, and the primitives become TOSA ops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from qdialect.builder import Tensor, building, constant, placed
from qdialect.ir import dtypes, program, types
from qdialect.ir.attributes import ProfileAttr
from qdialect.ir.errors import Error, OpenSizeError, error_at
from qdialect.ops.base import QOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.passes.editing import clean, erase
from qdialect.passes.inline import entry_alone
from qdialect.passes.tosa.exporting import (  # noqa: F401
    boundary,
    elementwise,
    movement,
    products,
    reductions,
    requant,
)
from qdialect.passes.tosa.exporting.emitter import Emitter, Inexpressible
from qdialect.passes.tosa.exporting.rules import RULES, Values
from qdialect.passes.tosa.exporting.words import IN_FLOATS, Word
from qdialect.profiles.profile import PROFILES

_MAX_STEPS = 6
"""A function of one byte that takes more primitives than this becomes a table."""


@dataclass(frozen=True)
class QToTosaPass(ModulePass):
    """Turns a program into TOSA 1.0 with the same bits, or names the op for which it cannot.

    The refusal also says which profiles would export. Quantized inputs and outputs get their
    storage types, and the module gets the `tosa.target_env` that it needs.
    """

    name = "q-to-tosa"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = program.entry_function(entry_alone(op))
        program.check_straight_line(function, "written in TOSA")
        clean(function.body.block)
        try:
            block = _export(function)
        except _Refusal as refusal:
            raise error_at(refusal.op, _explained(refusal, function)) from None
        exported = function.clone_without_regions()
        Region(block).move_blocks(exported.body)
        results = [value.type for value in program.returned(exported)]
        exported.function_type = FunctionType.from_lists(block.arg_types, results)
        for old in list(op.ops):
            erase(old)
        op.body.block.add_op(exported)
        if (target := boundary.target_of(block)) is not None:
            op.attributes["tosa.target_env"] = target


class _Refusal(Inexpressible):
    """Why `op`, an op of the user's program, cannot be exported."""

    def __init__(self, op: Operation, reason: object) -> None:
        super().__init__(str(reason))
        self.op = op


def _export(function: FuncOp) -> Block:
    out = Emitter()
    values, old = Values(out), function.body.block
    op: Operation = function
    try:
        for argument in old.args:
            values.words[argument] = boundary.argument(out, argument.type)
            out.block.args[-1].name_hint = argument.name_hint
        for op in list(old.ops)[:-1]:
            out.location = op.location
            _export_op(op, values)
        results = []
        for value in program.returned(function):
            op = value.owner if isinstance(value.owner, Operation) else function
            results.append(boundary.result(values[value], types.dtype_of(value.type)))
    except Inexpressible as error:
        raise error if isinstance(error, _Refusal) else _Refusal(op, error) from None
    except Error as error:
        raise error_at(op, error) from None
    out.block.add_op(ReturnOp(*results))
    for emitted in reversed(list(out.block.ops)[:-1]):
        if emitted.results[0].first_use is None:
            erase(emitted)
    return out.block


def _export_op(op: Operation, values: Values) -> None:
    if not isinstance(op, QOp):
        raise Inexpressible(f"TOSA has nothing like {op.name}")
    if op.is_primitive or all(operand in values.arrays for operand in op.operands):
        return _export_primitive(op, op, values)
    steps, result = _expansion(op, values)
    index = _only_variable(op, values)
    is_long = sum(bool(step.operands) for step in steps) > _MAX_STEPS
    try:
        if index is not None and is_long and types.dtype_of(index.type).itemsize == 1:
            raise Inexpressible("a table is simpler")
        for step in steps:
            _export_primitive(step, op, values)
        values.words[op.result] = values[result]
    except Inexpressible:
        if index is None:
            raise
        values.words[op.result] = _tabulated(op, index, values)


def _expansion(op: QOp, values: Values) -> tuple[Sequence[QOp], SSAValue]:
    block = Block()
    with building(block.add_op, op, primitives_only=True):
        operands = [
            constant(values.arrays[v], types.element_of(v.type))
            if v in values.arrays
            else Tensor(v)
            for v in op.operands
        ]
        result = placed(op.expand(operands))
    return [step for step in block.ops if isinstance(step, QOp)], result


def _export_primitive(op: QOp, origin: QOp, values: Values) -> None:
    result = op.result
    if all(operand in values.arrays for operand in op.operands):
        [values.arrays[result]] = op.compute([values.arrays[v] for v in op.operands])
        return
    try:
        if 0 in types.shape_of(result.type):
            raise Inexpressible("TOSA has no empty tensors")
        if op.name not in RULES:
            is_float = op.dtype in dtypes.FLOATS
            raise Inexpressible(IN_FLOATS if is_float else f"TOSA has nothing like {op.name}")
        values.words[result] = RULES[op.name](op, values)
    except _Refusal as earlier:
        values.words[result] = earlier
    except (Inexpressible, OpenSizeError) as error:
        values.words[result] = _Refusal(origin, error)


def _only_variable(op: QOp, values: Values) -> SSAValue | None:
    """The operand that a table could take, if `op` is a function of one small integer."""
    variables = {operand for operand in op.operands if operand not in values.arrays}
    if not isinstance(op, ElementwiseOp) or len(variables) != 1 or op.dtype not in dtypes.INTEGERS:
        return None
    [x] = variables
    grids = (types.quantization_of(type) for type in (*op.operand_types, *op.result_types))
    is_uniform = all(grid.is_per_tensor for grid in grids if grid) and all(
        values.arrays[v].size == 1 for v in op.operands if v is not x
    )
    dtype = types.dtype_of(x.type)
    return x if is_uniform and dtype in dtypes.INTEGERS and dtype.itemsize <= 2 else None


def _tabulated(op: QOp, x: SSAValue, values: Values) -> Word:
    dtype = types.dtype_of(x.type)
    # The codes lie along an axis of their own, so that the op sees the ranks that it declares.
    codes = dtypes.domain(dtype).reshape(-1, *[1] * len(types.shape_of(op.result.type)))
    [entries] = op.compute([values.arrays.get(v, codes) for v in op.operands])
    found = elementwise.look_up(values[x], dtype, entries.ravel())
    return found.reshape(types.shape_of(op.result.type))


def _explained(refusal: _Refusal, function: FuncOp) -> str:
    """The reason, with the remedy that trying the other profiles finds. It changes `function`."""
    op, ops = refusal.op, list(function.body.block.ops)
    if not isinstance(op, ProfiledOp) or not op.is_quantized:
        return f"cannot be written in TOSA with the same bits, as {refusal}"
    own = op.profile.data
    problem = f"cannot be written in TOSA with the bits of the profile {own}, as {refusal}"
    progress = {name: _progress(function, ops, name) for name in PROFILES if name != own}
    if (best := max(progress.values())) > ops.index(op):
        names = " or ".join(name for name, reached in progress.items() if reached == best)
        part = "this op" if best < len(ops) else "the program"
        return f"{problem}; the profile {names} would export {part}"
    is_edge = any(types.dtype_of(v.type) in dtypes.FLOATS for v in (op.operands[0], *op.results))
    remedy = ", but q-boundary can make the inputs and outputs integers" if is_edge else ""
    return f"{problem}; no profile would export it{remedy}"


def _progress(function: FuncOp, ops: Sequence[Operation], profile: str) -> int:
    """How many of the ops export under `profile`, before the first that does not."""
    for op in ops:
        if isinstance(op, ProfiledOp) and op.is_quantized:
            op.profile = ProfileAttr(profile)
    try:
        _export(function)
    except _Refusal as refusal:
        return ops.index(refusal.op)
    except Error:
        return 0
    return len(ops)
