"""What the writers of model files share: the walk over a program, and the names of tensors."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect import q
from qdialect.builder import Tensor, building, placed
from qdialect.exporters import arithmetic
from qdialect.ir import dtypes, program, types
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.locations import node_of
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp, QuantizeOp
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.passes.editing import clean
from qdialect.passes.inline import entry_alone

Outcome: TypeAlias = Tensor | bool
Rule: TypeAlias = Callable[[Any, Any], Outcome]
"""`rule(writer, op)` says whether it wrote `op`, or builds q ops to write instead."""

_RuleT = TypeVar("_RuleT", bound=Rule)


class Rules(dict[str, Rule]):
    def __call__(self, *names: str) -> Callable[[_RuleT], _RuleT]:
        def register(rule: _RuleT) -> _RuleT:
            self.update({f"q.{name}": rule for name in names})
            return rule

        return register


class Writer(ABC):
    """Works on a copy of the program, which its rules may rewrite."""

    SUFFIX: ClassVar[str]
    RULES: ClassVar[Rules]
    RUNTIMES: ClassVar[Mapping[str, str]]
    """The profiles of the runtimes that read the format, with their names. The first is usual."""

    def __init__(self, module: ModuleOp) -> None:
        program.entry_function(module)
        program.verify(module)
        self.function = program.entry_function(entry_alone(module))
        program.check_straight_line(self.function, f"saved as {self.SUFFIX}")
        clean(block := self.function.body.block)
        profiles = Counter(
            op.profile.data for op in block.ops if isinstance(op, ProfiledOp) and op.is_quantized
        )
        known = [name for name, _ in profiles.most_common(1) if name in self.RUNTIMES]
        self.runtime = [*known, *self.RUNTIMES][0]
        """The profile of the runtime that the file is for."""
        self.difference: str | None = None
        """The warning for the first op that the runtime may compute differently."""
        self._origin: Operation = self.function
        self._names: set[str] = set()
        self.input_names = list(map(self.unique, program.input_names(self.function)))
        self.output_names = list(map(self.unique, program.output_names(self.function)))

    @abstractmethod
    def start(self) -> None:
        """Declares the inputs."""

    @abstractmethod
    def finish(self) -> bytes:
        """Declares the outputs, and returns the file."""

    def adapted(self, op: QOp) -> Tensor | None:
        """Builds the ops to write in place of one of the program's own, if any."""
        return None

    def write(self) -> bytes:
        try:
            self.start()
            for op in list(self.function.body.block.ops)[:-1]:
                self._origin = op
                self._write_original(op)
            self._origin = self.function
            return self.finish()
        except Error as error:
            raise error_at(self._origin, f"cannot be saved as {self.SUFFIX}: {error}") from None

    def differs(self, reason: str | None) -> None:
        """Notes that the op which is being written may give other bits, unless an earlier did."""
        if reason is not None and self.difference is None:
            message = f"{self.RUNTIMES[self.runtime]} may give other bits from here on, as {reason}"
            self.difference = str(error_at(self._origin, message))

    def unique(self, name: str | None = None) -> str:
        """A new name for a tensor; by default, the one that the op's result had in its model."""
        node, results = node_of(self._origin), self._origin.results
        hint = results[0].name_hint if results else None
        stem = chosen = name or (node.output if node else hint) or "tensor"
        count = len(self._names)
        while chosen in self._names:
            chosen, count = f"{stem}_{count}", count + 1
        self._names.add(chosen)
        return chosen

    def _write_original(self, op: Operation) -> None:
        if not isinstance(op, QOp):
            raise Error("the format has no operator for it")
        if not op.operands or self._replace(op, _folded):
            return
        if (codes := arithmetic.kept_codes(op)) is not None:
            if codes == dtypes.limits(op.dtype):
                return op.result.replace_all_uses_with(op.operands[0])
        elif self.difference is None:
            self.differs(arithmetic.difference(op, self.runtime))
        if not self._replace(op, self.adapted):
            self._write(op)

    def _write(self, op: QOp) -> None:
        if op.operands and not self._replace(op, _folded):
            self._replace(op, self.by_rule)

    def _replace(self, op: QOp, build: Callable[[QOp], Tensor | None]) -> bool:
        """Writes the ops that `build` returns the result of, and lets that stand for `op`."""
        block = Block()
        with building(block.add_op, op):
            if (built := build(op)) is None:
                return False
            result = placed(built)
        op.result.replace_all_uses_with(result)
        op.operands = []  # It no longer counts as a user.
        for step in list(block.ops):
            assert isinstance(step, QOp)
            self._write(step)
        return True

    def by_rule(self, op: QOp) -> Tensor | None:
        if isinstance(op, ProductOp) and op.accumulator is not None:
            raise Error("the format has no accumulator that overflows")
        outcome = self.RULES[op.name](self, op) if op.name in self.RULES else False
        if outcome is not False:
            return None if outcome is True else outcome
        if isinstance(op, QuantizeOp | DequantizeOp) or op.is_primitive:
            given = ", ".join(str(types.element_of(type)) for type in op.operand_types)
            raise Error(f"the format has no operator for {op.name} on {given}")
        if isinstance(op, ProfiledOp) and op.is_quantized:
            return self.through_floats(op)
        return op.expand([Tensor(operand) for operand in op.operands])

    def through_floats(self, op: ProfiledOp) -> Tensor:
        """Builds dequantize, the float op, quantize."""
        *groups, parameters = op.grouped([Tensor(operand) for operand in op.operands])
        inputs = [q.Scaled(*group) if group[1:] else group[0] for group in groups]
        if isinstance(op, ProductOp) and inputs[2:]:
            inputs[2] = _scaled_bias(op)
        reals = [
            q.dequantize(x) if isinstance(x, q.Scaled) or types.quantization_of(x.element) else x
            for x in inputs
        ]
        element = types.element_of(op.result.type)
        return q.quantize(
            op.on_reals(*reals), q.Scaled(element, *parameters) if parameters else element
        )


def _folded(op: QOp) -> Tensor | None:
    """Dequantized weights stay codes, as they were meant to be small."""
    arrays = [array for operand in op.operands if (array := constant_of(operand)) is not None]
    if len(arrays) < len(op.operands) or isinstance(op, DequantizeOp):
        return None
    return q.constant(op.compute(arrays)[0], types.element_of(op.result.type))


def bias_scales(op: ProductOp) -> Array:
    """The real size of one step of the bias, for each channel or for all."""
    x, w = (types.quantization_of(value.type) for value in op.inputs[:2])
    if x is None or w is None or not x.is_per_tensor:
        raise Error("a product with a bias needs constant scales, and only one for its input")
    return np.asarray(x.scale.astype(dtypes.F32) * w.scale.astype(dtypes.F32))


def _scaled_bias(op: ProductOp) -> Tensor:
    bias, scales = Tensor(op.inputs[2]), bias_scales(op)
    if bias.dtype != dtypes.I32:
        return bias.to(dtypes.F32) * scales
    return q.storage_cast(
        bias, types.quantized(bias.dtype, scales, axis=0 if scales.ndim else None)
    )


def is_only_returned(value: SSAValue) -> bool:
    return all(use.operation.name == "func.return" for use in value.uses)


def size_sources(source: types.Shape, target: types.Shape) -> list[int]:
    """For a reshape with several `?`: where each size stands in `source` followed by `target`.

    The last `?` of the target is whatever fits, and the others are those of the source, in order.
    """
    places = [len(source) + axis for axis in range(len(target))]
    given, wanted = ([a for a, n in enumerate(shape) if n is None] for shape in (source, target))
    for axis, origin in zip(wanted[:-1], given):
        places[axis] = origin
    return places


def as_rows(op: ProductOp, multiply: Callable[[Tensor], Tensor]) -> Tensor:
    """Builds a product whose leading axes are merged for `multiply`, and restored after it."""
    x, shape = Tensor(op.input), types.shape_of(op.result.type)
    if shape.count(None) > 1:
        raise Error("it needs all but one of its `?` sizes; give the input shapes")
    return q.reshape(multiply(q.reshape(x, [-1, *types.static(x.shape[-1:])])), shape)
