"""The nodes of the graph that is being written.

ONNX has channels second and our ops have them last. So a value may be stored with its axes in
another order, and is transposed only when a node needs that: between layers, never.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue

from qdialect import __version__, q
from qdialect.builder import Tensor
from qdialect.exporters.onnx import signs
from qdialect.exporters.writer import Rules, Writer
from qdialect.ir import dtypes, program, types
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.errors import Error, brief
from qdialect.ops.arithmetic import AddOp, MulOp
from qdialect.ops.base import QOp
from qdialect.ops.casts import DequantizeOp
from qdialect.ops.profiled import ProfiledOp

Order: TypeAlias = tuple[int, ...]
"""Axis `i` of the stored tensor is axis `order[i]` of the value."""

writes = Rules()

MICROSOFT = "com.microsoft"
_IR_VERSION = 10
_OPSET, _OPSET_FOR_ANY_CODES = 20, 21
"""The later one has 4-bit and 16-bit codes, and blocks of scales. With it, ONNX Runtime fails to
load some graphs in which it has moved an int8 scale across a Transpose."""

SHORTS = (dtypes.I16, dtypes.U16)
_NO_16_BITS = {
    *("q.argmax", "q.clamp", "q.max", "q.min", "q.pad", "q.reduce_max", "q.reduce_min"),
    *("q.relu", "q.select"),
}
"""ONNX Runtime has no kernels for these on 16-bit integers, so they run on 32 bits."""

_FIXED_LAYOUTS = {"AveragePool", "BitwiseOr", "Conv", "Gemm", "GlobalAveragePool"}
"""ONNX Runtime moves no Transpose across these."""


def _minds_layout(op: DequantizeOp) -> bool:
    """Whether the bits of the kernel that follows could change with a Transpose moved across it.

    That leaves an int8 add or product in floats, and changes which input an add broadcasts.
    """
    users = [use.operation for use in op.result.uses if isinstance(use.operation, AddOp | MulOp)]
    broadcasts = any(len(set(map(types.shape_of, user.operand_types))) > 1 for user in users)
    dtype = types.dtype_of(op.input.type)
    return bool(users) and (dtype == dtypes.I8 or (dtype == dtypes.U8 and broadcasts))


def natural(value: SSAValue) -> Order:
    return tuple(range(len(types.shape_of(value.type))))


def type_code(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


class ModelWriter(Writer):
    SUFFIX: ClassVar = ".onnx"
    RULES: ClassVar = writes
    RUNTIMES: ClassVar = {"onnxruntime": "ONNX Runtime"}

    def __init__(self, module: ModuleOp) -> None:
        super().__init__(module)
        self._opset = _OPSET
        self._nodes: list[onnx.NodeProto] = []
        self._after_transposes: set[str] = set()
        """The tensors that ONNX Runtime could move a Transpose down to."""
        self._constants: dict[str, Array] = {}
        self._stored: dict[SSAValue, dict[Order, str]] = {}
        """The names of each value's tensors. The first is the one that was computed."""

    def start(self) -> None:
        for argument, name in zip(self.function.body.block.args, self.input_names):
            self.define(argument, name)

    def adapted(self, op: QOp) -> Tensor | None:
        return signs.for_onnxruntime(op, self.differs)

    def by_rule(self, op: QOp) -> Tensor | None:
        operands = [Tensor(operand) for operand in op.operands]
        is_on_reals = isinstance(op, ProfiledOp) and op.is_quantized
        if (
            op.name not in _NO_16_BITS
            or is_on_reals
            or all(x.dtype not in SHORTS for x in operands)
        ):
            return super().by_rule(op)
        wide = [q.storage_cast(x).to(dtypes.I32) if x.dtype in SHORTS else x for x in operands]
        result = op.like(*wide).to(op.dtype)
        return q.storage_cast(result, types.element_of(op.result.type))

    def node(self, operator: str, inputs: Sequence[str | Array], **attributes: Any) -> str:
        """Adds a node, and returns the name of its result."""
        output = self.unique()
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        is_after = operator not in _FIXED_LAYOUTS and not self._after_transposes.isdisjoint(names)
        if is_after or operator == "Transpose":
            self._after_transposes.add(output)
        self._nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def constant(self, array: Array) -> str:
        self._constants[name := self.unique("constant")] = np.asarray(array)
        return name

    def define(self, value: SSAValue, name: str, order: Order | None = None) -> bool:
        self._stored[value] = {natural(value) if order is None else order: name}
        return True

    def order_of(self, value: SSAValue) -> Order:
        """The order in which `value` needs no transpose."""
        if value in self._stored:
            return next(iter(self._stored[value]))
        op = value.owner
        return self.order_of(op.input) if isinstance(op, DequantizeOp) else natural(value)

    def name(self, value: SSAValue, order: Order | None = None) -> str:
        """The tensor that holds `value` in `order`, by default its own."""
        order = natural(value) if order is None else order
        if order not in self._stored.get(value, ()):
            name = self._arranged(value, order)
            self._stored.setdefault(value, {})[order] = name
        return self._stored[value][order]

    def _arranged(self, value: SSAValue, order: Order) -> str:
        if (array := constant_of(value)) is not None:
            return self.constant(array.transpose(order))
        if isinstance(op := value.owner, DequantizeOp):
            # Written last, so that nothing stands between it and the operator to be fused.
            return self.dequantized(op.operands, order, pinned=_minds_layout(op))
        stored = self.order_of(value)
        moves = [stored.index(axis) for axis in order]
        return self.node("Transpose", [self.name(value, stored)], perm=moves)

    def dequantized(self, operands: Sequence[SSAValue], order: Order, pinned: bool = False) -> str:
        """Adds a DequantizeLinear. If `pinned`, no optimizer can move a Transpose across it."""
        codes, *parameters = operands
        # With `session.x64quantprecision`, ONNX Runtime fails on weights that two nodes share.
        is_own = constant_of(codes) is not None and types.dtype_of(codes.type) == dtypes.I8
        name = self._arranged(codes, order) if is_own else self.name(codes, order)
        if pinned and name in self._after_transposes:
            name = self.node("BitwiseOr", [name, name])
        scales, attributes = self.grid(codes.type, parameters, order)
        return self.node("DequantizeLinear", [name, *scales], **attributes)

    def grid(
        self, type: Attribute, parameters: Sequence[SSAValue], order: Order
    ) -> tuple[list[str | Array], dict[str, int]]:
        """The scale and the zero point of codes that are stored in `order`, and the attributes."""
        grid = types.quantization_of(type)
        is_usual = types.dtype_of(type) in (dtypes.I8, dtypes.U8, dtypes.I32)
        if not is_usual or (grid and grid.blocks):
            self._opset = _OPSET_FOR_ANY_CODES
        if grid is None:
            if any(types.shape_of(parameter.type) for parameter in parameters):
                raise Error("a run-time scale or zero point must be a scalar")
            absent = [np.zeros((), types.dtype_of(type))] * (2 - len(parameters))
            return [*map(self.name, parameters), *absent], {}
        if not grid.blocks:
            attributes = {} if grid.axis is None else {"axis": order.index(grid.axis)}
            return [grid.scale, grid.zero_point], attributes
        # ONNX has blocks along one axis, and a scale for each index of the others.
        axis, size = max(grid.blocks, key=lambda block: block[1])
        shape = types.static(types.shape_of(type))
        spread = (
            np.broadcast_to(grid.spread(a, shape), shape) for a in (grid.scale, grid.zero_point)
        )
        arrays = [a.take(range(0, shape[axis], size), axis).transpose(order) for a in spread]
        if arrays[0].size == 1:
            return [array.reshape(()) for array in arrays], {}
        return [*arrays], {"axis": order.index(axis), "block_size": size}

    def emit(
        self,
        op: QOp,
        operator: str,
        inputs: Sequence[str | Array],
        order: Order | None = None,
        **attributes: Any,
    ) -> bool:
        """Adds the node that gives the result of `op`, in `order`."""
        return self.define(op.result, self.node(operator, inputs, **attributes), order)

    def finish(self) -> bytes:
        returned, arguments = program.returned(self.function), self.function.body.block.args
        stored = [self.name(value) for value in returned]
        computed, renamed = {node.output[0] for node in self._nodes}, dict[str, str]()
        for old, new in zip(stored, self.output_names):
            if old in computed and old not in renamed:
                renamed[old] = new
            else:
                self._nodes.append(helper.make_node("Identity", [old], [new], new))
        needed, nodes = set(self.output_names), []
        for node in reversed(self._nodes):
            for names in (node.input, node.output):
                names[:] = [renamed.get(name, name) for name in names]
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "main",
            list(map(_declared, self.input_names, arguments)),
            list(map(_declared, self.output_names, returned)),
            [numpy_helper.from_array(a, n) for n, a in self._constants.items() if n in needed],
        )
        opsets = {"": self._opset} | {node.domain: 1 for node in nodes if node.domain}
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
            producer_name="qdialect",
            producer_version=__version__,
        )
        return _checked(model)


def _checked(model: onnx.ModelProto) -> bytes:
    """The checker knows which types each operator takes. Its message names the node."""
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) >= 2**31:
        raise Error("it would be larger than 2 GB")
    contents: bytes = model.SerializeToString()
    try:
        onnx.checker.check_model(contents, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Error(brief(error)) from None
    return contents


def _declared(name: str, value: SSAValue) -> onnx.ValueInfoProto:
    """Equal names would promise equal sizes, so each `?` has its own."""
    shape = types.shape_of(value.type)
    sizes = [f"{name}_{axis}" if size is None else size for axis, size in enumerate(shape)]
    return helper.make_tensor_value_info(name, type_code(types.dtype_of(value.type)), sizes)


def integers(values: Sequence[int | None]) -> Array:
    """A shape, axes or amounts as an input. A `?` is -1."""
    return np.array([-1 if value is None else value for value in values], dtypes.I64)
