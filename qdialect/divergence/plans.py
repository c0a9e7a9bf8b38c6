"""Layers expanded to primitives once, to be evaluated on many inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.builder import Tensor, building, constant, constant_of, insert, placed
from qdialect.divergence.layers import Layer, layers_of
from qdialect.evaluator import Observer, evaluate_ops
from qdialect.ir import program, types
from qdialect.ir.attributes import ProfileAttr, check_known
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ops.base import ProfiledOp, QOp
from qdialect.profiles.profile import DEFAULT_PROFILE, PROFILES


@dataclass(frozen=True, eq=False)
class Plan:
    """One layer as primitives, for inputs of known shapes."""

    block: Block
    result: SSAValue
    unmodelled: tuple[str, ...]

    def run(self, inputs: Sequence[Array], observe: Observer | None = None) -> Array:
        given = dict(zip(self.block.args, inputs))
        return evaluate_ops(list(self.block.ops), given, [self.result], observe)[0]


class Side:
    """A program under one profile, or with `None` under those that its ops have."""

    def __init__(self, module: ModuleOp, profile: str | None) -> None:
        self.function = program.entry_function(module.clone())
        ops = [op for op in self.function.walk() if isinstance(op, ProfiledOp) and op.is_quantized]
        if profile is not None:
            check_known("profile", profile, PROFILES)
            for op in ops:
                op.profile = ProfileAttr(profile)
        self.profiles = "+".join(sorted({op.profile.data for op in ops})) or DEFAULT_PROFILE
        self.layers = layers_of(self.function)
        self._plans: dict[object, Plan] = {}

    def plan(self, number: int, inputs: Sequence[Array]) -> Plan:
        shapes = [array.shape for array in inputs]
        if (key := (number, *shapes)) not in self._plans:
            self._plans[key] = _expand(self.layers[number], shapes)
        return self._plans[key]

    def tensors(self, inputs: Sequence[Array]) -> list[Array]:
        """The output of each layer."""
        values: dict[SSAValue, Array] = dict(zip(self.function.body.block.args, inputs))
        for number, layer in enumerate(self.layers):
            given = [values[value] for value in layer.inputs]
            values[layer.output] = self.plan(number, given).run(given)
        return [values[layer.output] for layer in self.layers]


def _expand(layer: Layer, shapes: Sequence[types.Shape]) -> Plan:
    elements = (types.element_of(value.type) for value in layer.inputs)
    block = Block(arg_types=list(map(types.tensor, shapes, elements)))
    tensors = dict(zip(layer.inputs, map(Tensor, block.args)))
    unmodelled: list[str] = []
    for op in layer.ops:
        operands = [tensors[value] for value in op.operands]
        with building(block.add_op, op, primitives_only=True):
            try:
                tensors.update(zip(op.results, _primitives(op, operands, unmodelled)))
            except Error as error:
                raise error_at(op, error) from None
    with building(block.add_op):
        return Plan(block, placed(tensors[layer.output]), tuple(unmodelled))


def _primitives(op: Operation, operands: list[Tensor], unmodelled: list[str]) -> list[Tensor]:
    if (array := constant_of(op.results[0])) is not None:
        return [constant(array, types.element_of(op.results[0].type))]
    if isinstance(op, QOp) and not op.is_primitive:
        op.result_shape([x.shape for x in operands])  # Raises if open sizes disagree.
        if not (isinstance(op, ProfiledOp) and op.is_quantized):
            return [op.expand(operands)]
        source, result = op.apply_recipe(operands)
        if not PROFILES[op.profile.data].is_modelled_by(source, op.name):
            unmodelled.append(f"{op.profile.data} does not model {op.name}; it uses {source}'s")
        return [result]
    copy = op.clone(dict(zip(op.operands, map(placed, operands))))
    if isinstance(copy, QOp):
        copy.infer_type()
    insert(copy)
    return list(map(Tensor, copy.results))
