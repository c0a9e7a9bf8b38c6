"""Adds an op class to the dialect, and makes its function for the builder."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from xdsl.irdl import OpDef, irdl_op_definition, traits_def, var_operand_def
from xdsl.traits import MemoryEffect, Pure

from qdialect import builder
from qdialect.builder import Input, Tensor
from qdialect.ir import segments
from qdialect.ir.errors import Error
from qdialect.ir.xdsl_shortcuts import FIRST_RESULT
from qdialect.ops.base import OPS, QOp, ResultType, TensorOp
from qdialect.ops.constraints import ANY_TENSOR, opt_scaled_operand_def, scaled_operand_def
from qdialect.ops.profiled import ProfiledOp

_OpT = TypeVar("_OpT", bound=TensorOp)


def register_op(op_class: type[_OpT]) -> type[_OpT]:
    """Completes an op and adds it to the dialect, in place of a user's earlier one."""
    if not (isinstance(op_class, type) and issubclass(op_class, TensorOp)):
        raise Error(f"an op is a subclass of qd.ArithmeticOp, unlike {op_class!r}")
    name = getattr(op_class, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w$]*\.[\w$.]+", name):
        raise Error(f'{op_class.__name__} needs a name such as "my.softsign", not {name!r}')
    if name in OPS and OPS[name].__module__.startswith("qdialect."):
        raise Error(f"there is already an op named {name}")
    declared = OpDef.from_pyrdl(op_class)
    if all(operand.startswith("result_") for operand, _ in declared.operands):
        _declare_inputs(op_class)
    if not any(isinstance(trait, MemoryEffect) for trait in declared.traits):
        op_class.traits = traits_def(Pure(), *vars(op_class).get("traits", ()))
    OPS[name] = irdl_op_definition(op_class)
    if issubclass(op_class, QOp):
        op_class.result = FIRST_RESULT
    return op_class


def _declare_inputs(op_class: type[TensorOp]) -> None:
    """Gives an op that names no operand one for each parameter of its `formula` or `evaluate`.

    One is called `input`, two are `lhs` and `rhs`, and more are `input0`, `input1` and so on.
    """
    counts: Sequence[int] = getattr(op_class, "ARITY", None) or _parameter_counts(op_class)
    fields: dict[str, Any] = {}
    if len(counts) > 4:
        fields["arguments"] = var_operand_def(ANY_TENSOR)
    else:
        usual: Mapping[int, Sequence[str]] = {1: ["input"], 2: ["lhs", "rhs"]}
        names = usual.get(max(counts)) or [f"input{i}" for i in range(max(counts))]
        for position, name in enumerate(names):
            define = scaled_operand_def if position < min(counts) else opt_scaled_operand_def
            suffixes = ("", *segments.SUFFIXES) if issubclass(op_class, ProfiledOp) else ("",)
            fields.update((name + suffix, field) for suffix, field in zip(suffixes, define()))
    for name, field in fields.items():
        setattr(op_class, name, field)


def _parameter_counts(op_class: type[TensorOp]) -> Sequence[int]:
    for method in (op_class.formula, getattr(op_class, "evaluate", op_class.formula)):
        parameters = list(inspect.signature(method).parameters.values())[1:]
        if all(p.kind is not p.VAR_POSITIONAL for p in parameters):
            positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
            return range(sum(p.default is p.empty for p in positional), len(positional) + 1)
    return (1,)


class OpFunction(Protocol):
    def __call__(
        self, *inputs: Input | None, to: ResultType = None, profile: str | None = None
    ) -> Tensor: ...


def function_of(op_class: type[QOp]) -> OpFunction:
    """The builder's function for an op that has no properties but its profile."""

    def build(*inputs: Input | None, to: ResultType = None, profile: str | None = None) -> Tensor:
        return builder.emit(op_class.of(inputs, to, profile=profile))

    build.__name__ = build.__qualname__ = op_class.name.removeprefix("q.")
    build.__module__ = op_class.__module__
    build.__doc__ = f"Builds `{op_class.name}`."
    return build
