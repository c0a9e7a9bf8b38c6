"""Several programs as one graph of primitives, in which equal computations are one node.

Ops are expanded as the evaluator expands them. No pass takes part: the proof may be about one.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect import q
from qdialect.builder import Tensor, apply, building
from qdialect.ir import control_flow, dtypes, types
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error
from qdialect.ir.interval import Interval
from qdialect.ops.base import QOp
from qdialect.ops.casts import StorageCastOp
from qdialect.ops.elementwise import ElementwiseOp, broadcast_shape
from qdialect.ops.fused import FusedOp
from qdialect.ops.products import ProductOp
from qdialect.ops.requant import RequantOp
from qdialect.passes.analysis.ranges import integer_ranges

_MAX_CANDIDATES = 3
"""How many earlier nodes with the same sample a new node is compared with."""


@dataclass(eq=False)
class Node:
    """An input, a constant, or a result of a primitive."""

    dtype: DType
    shape: types.Shape
    op: QOp | None = None
    operands: tuple["Node", ...] = ()
    operation: Hashable = None
    """All that says what is done to the operands."""
    constant: Array | None = None
    range: Interval | None = None
    """Bounds on an integer, where they are known."""
    sample: Array | None = None
    """Its value for one set of inputs."""
    number: int = field(default_factory=count().__next__)
    """Greater than those of its operands."""

    @property
    def is_elementwise(self) -> bool:
        return isinstance(self.op, ElementwiseOp)

    def compute(self, operands: Sequence[Array]) -> Array:
        """For an element-wise node, whose operands may have any shapes that broadcast."""
        assert self.op is not None
        return self.op.compute(operands)[0]


def input_nodes(function: FuncOp, samples: Sequence[Array] = ()) -> list[Node]:
    nodes = []
    for type in function.function_type.inputs:
        grid = types.quantization_of(type)
        limits = Interval(grid.minimum, grid.maximum) if grid else None
        nodes.append(Node(types.dtype_of(type), types.shape_of(type), range=limits))
    for node, sample in zip(nodes, samples):
        node.sample = sample
    return nodes


class Graph:
    """Nodes are one if they apply the same primitive to the same nodes, or if `are_equal` says so.

    That is asked only about element-wise nodes whose samples are equal.
    """

    def __init__(self, inputs: Sequence[Node], are_equal: Callable[[Node, Node], bool]) -> None:
        self._inputs, self._are_equal = inputs, are_equal
        self._nodes: dict[Hashable, Node] = {}
        self._bounded: dict[Node, Node] = {}
        self._by_sample = defaultdict[Hashable, list[Node]](list)
        for node in inputs:
            self._merged(node)
        self.opaque: list[Node] = []
        """The primitives that are not element-wise. Only those can make a call fail."""

    def add(self, function: FuncOp) -> list[Node]:
        """The nodes of the function's results. Raises for branches and loops."""
        block = function.body.block
        return self._block(block, self._inputs, integer_ranges(block))

    def _block(
        self,
        block: Block,
        arguments: Sequence[Node],
        ranges: Mapping[SSAValue, Interval] | None = None,
        wanted: Sequence[SSAValue] = (),
    ) -> list[Node]:
        """The nodes of the operands of its last op, or of `wanted` if it has no terminator."""
        nodes: dict[SSAValue, Node] = dict(zip(block.args, arguments))
        ops = list(block.ops)
        wanted = wanted or ops.pop().operands
        for op in ops:
            results = self._op(op, [nodes[operand] for operand in op.operands])
            nodes.update(zip(op.results, results))
            for value, node in zip(op.results, results):
                if ranges and (known := ranges.get(value)):
                    node.range = known if node.range is None else node.range.clamp(known)
        return [nodes[value] for value in wanted]

    def _op(self, op: Operation, operands: list[Node]) -> list[Node]:
        shapes = [operand.shape for operand in operands]
        if isinstance(op, CallOp):
            return self._block(control_flow.callee_of(op).body.block, operands)
        if isinstance(op, FusedOp):
            results = self._block(op.block, operands)
            if any(node.shape != op.result_shape(shapes) for node in results):
                raise Error("a q.fused broadcasts a result")
            return results
        if not isinstance(op, QOp):
            raise Error("there is a branch or a loop")
        if (array := constant_of(op.results[0])) is not None:
            return [self._constant(array)]
        if isinstance(op, StorageCastOp):
            return operands
        if not op.is_primitive:
            # A runtime may pick another kernel for some size, as for a pool of the whole image.
            if not isinstance(op, ElementwiseOp) and any(None in shape[1:] for shape in shapes):
                raise Error(f"a {op.name} has an open size beyond its first axis")
            block, values = op.expansion(shapes)
            return self._block(block, operands, wanted=values)
        if isinstance(op, RequantOp) and len(operands) == 1:
            operands = [*operands, *map(self._constant, op.stated_parameters())]
            op = _requant_with_operands(op, operands)
        if len(arrays := [x.constant for x in operands if x.constant is not None]) == len(operands):
            return list(map(self._constant, op.compute(arrays)))
        if isinstance(op, ProductOp) and op.dtype in dtypes.INTEGERS and op.accumulator is None:
            return [self._integer_product(op, operands)]
        return [self._primitive(op, operands)]

    def _integer_product(self, op: ProductOp, operands: Sequence[Node]) -> Node:
        """The bias becomes an add of its own, since a rewrite may move a constant into it."""
        factors, bias = operands[:2], operands[2:]
        sums = self._apply(lambda x, w: op.like(x, w, to=op.dtype), factors)
        if sums not in self._bounded:
            self._bounded[sums] = self._within_channel_bounds(sums, op)
        bounded = self._bounded[sums]
        return self._apply(q.add, [bounded, *bias]) if bias else bounded

    def _within_channel_bounds(self, sums: Node, op: ProductOp) -> Node:
        """A clamp that changes no sum. It tells every method which sums each channel can have."""
        x, weights = sums.operands
        if weights.constant is None or not weights.constant.size:
            return sums
        x_range = x.range or Interval.of_dtype(x.dtype)
        greatest_term = x_range.magnitude * Interval.of_array(weights.constant).magnitude
        if greatest_term * op.depth(weights.shape) >= 1 << 62:
            return sums
        ends = np.stack(op.sum_bounds(x_range, weights.constant))
        if not (known := Interval.of_array(ends)).within(Interval.of_dtype(op.dtype)):
            return sums
        clamped = self._apply(q.clamp, [sums, *map(self._constant, ends.astype(op.dtype))])
        sums.range = clamped.range = known
        return clamped

    def _apply(self, function: Callable[..., Tensor], operands: Sequence[Node]) -> Node:
        """The node of the one primitive that `function` builds."""
        block = Block(arg_types=[types.tensor(x.shape, dtypes.to_type(x.dtype)) for x in operands])
        with building(block.add_op):
            function(*map(Tensor, block.args))
        assert isinstance(block.last_op, QOp)
        return self._primitive(block.last_op, operands)

    def _constant(self, array: Array) -> Node:
        if (key := _digest(array)) not in self._nodes:
            self._nodes[key] = Node(array.dtype, array.shape, constant=array, sample=array)
        return self._nodes[key]

    def _primitive(self, op: QOp, operands: Sequence[Node]) -> Node:
        type, shapes = op.result.type, [operand.shape for operand in operands]
        # The ops in a q.fused state no shapes.
        is_elementwise = isinstance(op, ElementwiseOp)
        shape = broadcast_shape(shapes, shapes) if is_elementwise else types.shape_of(type)
        properties = frozenset(item for item in op.properties.items() if item[0] != "profile")
        operation = op.name, properties, types.dtype_of(type), shape
        if (key := (operation, *operands)) not in self._nodes:
            node = Node(types.dtype_of(type), shape, op, tuple(operands), operation)
            samples = [x.sample for x in operands if x.sample is not None]
            if len(samples) == len(operands):
                node.sample = op.compute(samples)[0]
            self._nodes[key] = self._merged(node)
            if not is_elementwise:
                self.opaque.append(node)
        return self._nodes[key]

    def _merged(self, node: Node) -> Node:
        """An earlier node that is proved equal to this one, or else this one."""
        if node.sample is None:
            return node
        alike = self._by_sample[node.shape, _digest(node.sample)]
        for earlier in alike[-_MAX_CANDIDATES:] if node.is_elementwise else ():
            if self._are_equal(earlier, node):
                return earlier
        alike.append(node)
        return node


def _digest(array: Array) -> Hashable:
    return array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()


def _requant_with_operands(op: RequantOp, operands: Sequence[Node]) -> QOp:
    """A requant that takes its parameters as operands, so that it is the same at every place."""
    block = Block(arg_types=[types.tensor((), dtypes.to_type(x.dtype)) for x in operands])
    with building(block.add_op):
        apply(op.name, *map(Tensor, block.args), to=op.dtype, rounding=op.rounding)
    assert isinstance(block.last_op, QOp)
    return block.last_op


def filled(node: Node, value: Array) -> Array:
    """An array for an input, with `value` at every place."""
    return np.full([1 if size is None else size for size in node.shape], value, node.dtype)
