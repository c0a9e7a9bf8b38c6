"""Layers expanded to primitives once, to be evaluated on many inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.builder import Tensor, building, constant, insert, placed
from qdialect.divergence.layers import Layer, layers_of
from qdialect.evaluator import Observer, evaluate_ops, reads
from qdialect.ir import program, types
from qdialect.ir.attributes import ProfileAttr
from qdialect.ir.constants import constant_of
from qdialect.ir.control_flow import is_control_op
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error, error_at
from qdialect.ir.state import initial_states, output_count
from qdialect.ops.base import QOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.profile import DEFAULT_PROFILE, PROFILES

_Runs = dict[Operation, tuple[object, list[Array]]]
"""For each op, what it last read and what it gave."""


@dataclass(frozen=True, eq=False)
class Plan:
    """One layer as primitives, for inputs of known shapes. One with control flow stays as it is."""

    arguments: Sequence[SSAValue]
    ops: Sequence[Operation]
    result: SSAValue
    unmodelled: tuple[str, ...] = ()
    block: Block | None = None
    """Holds the primitives."""
    last_runs: _Runs | None = None
    """Each result of a loop is a layer. They share this, so that the loop runs only once."""

    def run(self, inputs: Sequence[Array], observe: Observer | None = None) -> Array:
        values = dict(zip(self.arguments, inputs))
        if self.last_runs is None or observe is not None:
            return evaluate_ops(self.ops, values, [self.result], observe)[0]
        for op in self.ops:
            read = [values[value] for value in reads(op) if value in values]
            contents = [(array.shape, array.tobytes()) for array in read]
            if op not in self.last_runs or self.last_runs[op][0] != contents:
                self.last_runs[op] = contents, evaluate_ops([op], values, op.results)
            values.update(zip(op.results, self.last_runs[op][1]))
        return values[self.result]


class Side:
    """A program under one profile, or with `None` under those that its ops have."""

    def __init__(self, module: ModuleOp, profile: str | None) -> None:
        module = module.clone()
        self.function = program.entry_function(module)
        ops = [op for op in module.walk() if isinstance(op, ProfiledOp) and op.is_quantized]
        if profile is not None:
            ProfileAttr.check_name(profile)
            for op in ops:
                op.profile = ProfileAttr(profile)
        self.profiles = "+".join(sorted({op.profile.data for op in ops})) or DEFAULT_PROFILE
        self.layers = layers_of(self.function)
        self._plans: dict[object, Plan] = {}
        self._last_runs: _Runs = {}

    def plan(self, number: int, inputs: Sequence[Array]) -> Plan:
        layer, shapes = self.layers[number], [array.shape for array in inputs]
        if (key := (number, *shapes)) not in self._plans:
            if any(map(is_control_op, layer.ops)):
                plan = Plan(layer.inputs, layer.ops, layer.output, last_runs=self._last_runs)
            else:
                plan = _expand(layer, shapes)
            self._plans[key] = plan
        return self._plans[key]

    def arguments(self, inputs: Sequence[Array], state: Sequence[Array]) -> dict[SSAValue, Array]:
        """The values at the start of a call. An empty `state` stands for the initial one."""
        arrays = *inputs, *(state or initial_states(self.function))
        return dict(zip(self.function.body.block.args, arrays))

    def next_state(self, values: dict[SSAValue, Array]) -> list[Array]:
        wanted = program.returned(self.function)[output_count(self.function) :]
        return evaluate_ops([], values, wanted)

    def run(
        self, inputs: Sequence[Array], state: list[Array]
    ) -> Iterator[tuple[list[Array], Array]]:
        """The inputs and the output of each layer. After the last, `state` has its next values."""
        values = self.arguments(inputs, state)
        for number, layer in enumerate(self.layers):
            given = [values[value] for value in layer.inputs]
            values[layer.output] = self.plan(number, given).run(given)
            yield given, values[layer.output]
        state[:] = self.next_state(values)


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
        result = placed(tensors[layer.output])
    return Plan(block.args, list(block.ops), result, tuple(unmodelled), block)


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
