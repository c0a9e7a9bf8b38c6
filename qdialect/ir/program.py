"""A program is a module with one entry function, from tensors to tensors."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, TensorType
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import DiagnosticException

import qdialect.dialect  # noqa: F401  (a program may have any op and any profile)
from qdialect.builder import Operand, Tensor, as_tensor, building, placed
from qdialect.ir.control_flow import callee_of, check_control_op, has_control_flow, is_control_op
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.limits import MAX_NESTING, check_op_count
from qdialect.ir.state import check_states, input_count, mark_states, output_count
from qdialect.ir.types import check_tensor_type, tensor
from qdialect.ir.xdsl_fixes import check_dominance, outside_implicit_builder
from qdialect.ops.base import TensorOp
from qdialect.ops.fused import FusedOp, YieldOp

_NAME = "q.name"


def build(
    function: Callable[..., Any], *input_types: TensorType, state: Sequence[Operand] = ()
) -> ModuleOp:
    """The program that `function` computes when called on tensors of `input_types`.

    It returns a tensor, or a tuple of them. Its parameters name the inputs. `state` has the initial
    value of each tensor that is kept between calls, as an array or a `q.constant`. The function
    then takes those after its inputs, and returns their next values after its outputs.
    """
    if not isinstance(state, tuple | list):
        raise Error("state is a list, with an initial value for each tensor that is kept")
    states = [as_tensor(value, None) for value in state]
    initial = [x.constant for x in states if x.constant is not None]
    if len(initial) < len(states):
        raise Error("the initial value of a state must be a constant")
    input_types = (*input_types, *(tensor(x.shape, x.element) for x in states))
    for type in input_types:
        check_tensor_type(type)
    block = Block(arg_types=input_types)
    declared = inspect.signature(function)
    try:
        declared.bind(*input_types)
    except TypeError as error:
        raise Error(f"the function does not fit {len(input_types)} input types: {error}") from None
    for argument, parameter in zip(block.args, declared.parameters.values()):
        if parameter.kind is not parameter.VAR_POSITIONAL and parameter.name.isascii():
            argument.name_hint = parameter.name
    counter = itertools.count(1)

    def add(op: Operation) -> None:
        check_op_count(next(counter))
        block.add_op(op)

    with building(add):
        returned = function(*map(Tensor, block.args))
        results = returned if isinstance(returned, tuple | list) else [returned]
        if not all(isinstance(result, Tensor) for result in results):
            raise Error(f"the function must return tensors, not {returned!r}")
        module = assemble(block, [placed(result) for result in results], states=initial)
    entry_function(module)
    return module


@outside_implicit_builder()
def assemble(
    block: Block,
    results: Sequence[SSAValue],
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    states: Sequence[Array] = (),
) -> ModuleOp:
    """The program whose body is `block` and which returns `results`.

    The last arguments and results are states with these initial values. They need no names.
    """

    def named(names: Sequence[str], count: int) -> ArrayAttr[DictionaryAttr] | None:
        entries = [DictionaryAttr({_NAME: StringAttr(name)}) for name in names]
        return ArrayAttr(entries + [DictionaryAttr({})] * (count - len(names))) if names else None

    block.add_op(ReturnOp(*results))
    signature = block.arg_types, [result.type for result in results]
    main = FuncOp(
        "main",
        signature,
        Region(block),
        arg_attrs=named(input_names, len(block.args)),
        res_attrs=named(output_names, len(results)),
    )
    mark_states(main, states)
    return ModuleOp([main])


def verify(module: Operation) -> None:
    """Raises one located error for the first op that is wrong."""
    count = 0
    for op in module.walk(region_first=True):
        count += isinstance(op, TensorOp)
        try:
            check_op_count(count)
            op.verify(verify_nested_ops=False)
            if isinstance(op, FuncOp):
                _verify_function(op)
        except (DiagnosticException, Error) as error:
            raise error_at(op, error) from None
        except Exception as error:
            if isinstance(op, TensorOp):
                raise
            # xDSL's own verifiers assume much of what the generic syntax lets a text leave out.
            raise error_at(op, f"is malformed ({error!r})") from None
    check_dominance(module)


def _verify_function(function: FuncOp) -> None:
    """What xDSL's verifier lets pass, though MLIR's does not."""
    if any(block.is_empty for block in function.body.blocks):
        raise Error("a block cannot be empty; is func.return missing?")
    type = function.function_type
    for stated, types in ((function.arg_attrs, type.inputs), (function.res_attrs, type.outputs)):
        if stated is not None and len(stated) != len(types):
            raise Error("arg_attrs and res_attrs need an entry for each argument and result")
    check_states(function)


def entry_function(module: ModuleOp) -> FuncOp:
    """`@main`, or the only function that is not private, checked to be a program on tensors."""
    if not isinstance(module, ModuleOp):
        raise Error(f"expected a module, such as qd.load returns, not {type(module).__name__}")
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    functions = (
        [f for f in functions if f.sym_name.data == "main"]
        or [f for f in functions if f.sym_visibility != StringAttr("private")]
        or functions
    )
    if len(functions) != 1:
        raise Error("a program needs one function, or one named @main")
    check_function(functions[0])
    return functions[0]


def is_on_tensors(function: FuncOp) -> bool:
    """Unlike a function of a later stage, which takes buffers."""
    types = (*function.function_type.inputs, *function.function_type.outputs)
    return not types or any(isinstance(type, TensorType) for type in types)


def check_function(function: FuncOp) -> None:
    """Raises unless it takes tensors and has only q ops, with calls, branches and loops."""
    try:
        for type in (*function.function_type.inputs, *function.function_type.outputs):
            check_tensor_type(type)
        check_op_count(_check_body(function, (), {}))
    except Error as error:
        raise error_at(function, error) from None


def _check_body(function: FuncOp, callers: Sequence[FuncOp], counts: dict[FuncOp, int]) -> int:
    """Returns the number of its ops, once calls are inlined. `counts` has those found so far."""
    if len(function.body.blocks) != 1:
        raise error_at(function, "the function must have one block")
    count, callers = 0, (*callers, function)
    for op in function.body.walk():
        try:
            count += isinstance(op, TensorOp)
            _check_op(op)
            if isinstance(op, CallOp):
                if (callee := callee_of(op)) in callers:
                    raise Error("a function cannot call itself, directly or not; use a loop")
                if len(callers) >= MAX_NESTING:
                    raise Error(f"calls may be nested at most {MAX_NESTING} deep")
                if callee not in counts:
                    counts[callee] = _check_body(callee, callers, counts)
                count += 1 + counts[callee]
        except Error as error:
            raise error_at(op, error) from None
    return count


def _check_op(op: Operation) -> None:
    if is_control_op(op):
        check_control_op(op)
    elif not isinstance(op, TensorOp | FusedOp | YieldOp | ReturnOp):
        raise Error("is not a q op, and only those can be evaluated and compiled")
    for operand in op.operands:
        home = operand.owner.parent if isinstance(operand.owner, Operation) else operand.owner
        if home is not op.parent and not _sees(op, home):
            raise Error("an operand is defined outside this block")


def _sees(op: Operation, block: Block | None) -> bool:
    """Whether `op` may use the values of `block`: only branches and loops lie between them."""
    while op.parent is not block:
        if (parent := op.parent_op()) is None or not is_control_op(parent):
            return False
        op = parent
    return True


def check_straight_line(function: FuncOp, action: str) -> None:
    """For what works layer by layer. `action` ends the sentence "it cannot be ..."."""
    if has_control_flow(function):
        raise Error(f"a program with calls, branches or loops cannot be {action} yet")
    if state_names(function):
        raise Error(f"a program with state cannot be {action} yet")


def returned(function: FuncOp) -> Sequence[SSAValue]:
    """The outputs, and then the next value of each state."""
    terminator = function.body.block.last_op
    assert terminator is not None
    return terminator.operands


def input_names(function: FuncOp) -> list[str]:
    return _argument_names(function)[: input_count(function)]


def state_names(function: FuncOp) -> list[str]:
    return _argument_names(function)[input_count(function) :]


def _argument_names(function: FuncOp) -> list[str]:
    inputs, arguments = input_count(function), function.body.block.args
    numbered = [f"input{i}" if i < inputs else f"state{i - inputs}" for i in range(len(arguments))]
    return _names(function.arg_attrs, [a.name_hint or n for a, n in zip(arguments, numbered)])


def output_names(function: FuncOp) -> list[str]:
    return _names(function.res_attrs, [f"output{i}" for i in range(output_count(function))])


def _names(stated: ArrayAttr[DictionaryAttr] | None, defaults: list[str]) -> list[str]:
    names: list[Attribute | None] = [entry.data.get(_NAME) for entry in stated or ()]
    names += [None] * (len(defaults) - len(names))
    return [n.data if isinstance(n, StringAttr) else default for n, default in zip(names, defaults)]
