"""The tensors and operators of the file that is being written."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue

from qdialect.builder import Tensor
from qdialect.exporters.tflite import flatbuffer
from qdialect.exporters.writer import Rules, Writer
from qdialect.frontends.tflite.schema import ENUMS, OPTIONS, UNIONS
from qdialect.ir import dtypes, program, types
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ops.base import QOp
from qdialect.ops.profiled import ProfiledOp

Input: TypeAlias = SSAValue | Array | int
"""A value of the program, a plain constant, or the index of a tensor of the file."""

writes = Rules()

_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_GREATEST_OLD_CODE = 127


class ModelWriter(Writer):
    SUFFIX: ClassVar = ".tflite"
    RULES: ClassVar = writes
    RUNTIMES: ClassVar = {"litert": "LiteRT", "tflite-micro": "tflite-micro", "xnnpack": "XNNPACK"}

    def __init__(self, module: ModuleOp) -> None:
        super().__init__(module)
        self.tensors: list[dict[str, Any]] = []
        self.operators: list[dict[str, Any]] = []
        self._buffers: list[dict[str, Any]] = [{}]  # The first stands for no data.
        self._codes: dict[str, int] = {}
        self._indices: dict[SSAValue, int] = {}

    def start(self) -> None:
        for argument, name in zip(self.function.body.block.args, self.input_names):
            self._indices[argument] = self.tensor(argument.type, name=name)

    def tensor(self, type: Attribute, data: Array | None = None, name: str | None = None) -> int:
        shape, dtype = types.shape_of(type), types.dtype_of(type)
        if dtype.name.upper() not in ENUMS["TensorType"].members:
            raise Error(f"the format has no {dtype}")
        tensor: dict[str, Any] = {
            "name": name or self.unique(),
            "shape": [1 if size is None else size for size in shape],
            "type": dtype.name.upper(),
            "has_rank": True,
        }
        if None in shape:
            tensor["shape_signature"] = [-1 if size is None else size for size in shape]
        if (grid := types.quantization_of(type)) is not None:
            if grid.blocks or grid.expressed != dtypes.F32:
                raise Error("the format takes float32 scales, for a tensor or along one axis")
            tensor["quantization"] = {
                "scale": grid.scales,
                "zero_point": grid.zero_points,
                "quantized_dimension": grid.axis or 0,
            }
        if data is not None:
            packed = dtypes.pack(data)
            tensor["buffer"] = len(self._buffers)
            self._buffers.append({"data": np.frombuffer(packed.tobytes(), dtypes.U8)})
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def index(self, x: Input) -> int:
        if isinstance(x, int):
            return x
        if isinstance(x, np.ndarray):
            return self.tensor(types.tensor(x.shape, x.dtype), x)
        if x not in self._indices:
            self._indices[x] = self.tensor(x.type, constant_of(x))
        return self._indices[x]

    def operator(self, name: str, inputs: Sequence[Input], type: Attribute, **options: Any) -> int:
        """Adds an operator, and returns its result."""
        # The result comes first, so that it gets the name of the op's result.
        output = self.tensor(type)
        operator = {
            "opcode_index": self._codes.setdefault(name, len(self._codes)),
            "inputs": [self.index(x) for x in inputs],
            "outputs": [output],
        }
        if OPTIONS.get(name) in UNIONS["BuiltinOptions"]:
            operator["builtin_options"] = OPTIONS[name], options
        self.operators.append(operator)
        return output

    def emit(
        self, op: QOp, name: str, inputs: Sequence[Input] | None = None, **options: Any
    ) -> bool:
        """Adds the operator that gives the result of `op`, by default from its operands."""
        result = op.result
        index = self.operator(
            name, op.operands if inputs is None else inputs, result.type, **options
        )
        grid = types.quantization_of(result.type)
        if grid is not None and isinstance(op, ProfiledOp):
            # The format has no narrow ranges.
            index = self.limited(index, result.type, grid.minimum, grid.maximum)
        return self.define(result, index)

    def define(self, value: SSAValue, index: int) -> bool:
        self._indices[value] = index
        return True

    def limited(self, index: int, type: Attribute, low: int, high: int) -> int:
        """Clamps codes. These two operators read no scale, and so every runtime agrees on them."""
        dtype, scalar = types.dtype_of(type), types.tensor((), types.element_of(type))
        for name, bound, end in zip(("MAXIMUM", "MINIMUM"), (low, high), dtypes.limits(dtype)):
            if bound != end:
                index = self.operator(
                    name, [index, self.tensor(scalar, np.array(bound, dtype))], type
                )
        return index

    def copied(self, x: Input, type: Attribute) -> int:
        """The same bytes as a tensor of another scale or name."""
        shape = types.shape_of(type)
        if shape.count(None) > 1:
            sizes = types.tensor([len(shape)], dtypes.I32)
            return self.operator(
                "RESHAPE", [x, self.operator("SHAPE", [x], sizes, out_type="INT32")], type
            )
        return self.operator("RESHAPE", [x, sizes_of(shape)], type)

    def through_floats(self, op: ProfiledOp) -> Tensor:
        self.differs("it has no kernel for these types and scales, so the file computes in floats")
        return super().through_floats(op)

    def finish(self) -> bytes:
        computed = {operator["outputs"][0] for operator in self.operators}
        outputs = []
        for value, name in zip(program.returned(self.function), self.output_names):
            if (index := self.index(value)) not in computed or index in outputs:
                index = self.copied(index, value.type)
            self.tensors[index]["name"] = name
            outputs.append(index)
        inputs = [self.index(argument) for argument in self.function.body.block.args]
        main = {"tensors": self.tensors, "operators": self.operators, "name": "main"}
        signature = {
            side: [{"name": self.tensors[i]["name"], "tensor_index": i} for i in indices]
            for side, indices in (("inputs", inputs), ("outputs", outputs))
        }
        model = {
            "version": 3,
            "description": "qdialect",
            "operator_codes": list(map(_operator_code, self._codes)),
            "subgraphs": [{**main, "inputs": inputs, "outputs": outputs}],
            "buffers": self._buffers,
            "signature_defs": [{**signature, "signature_key": "serving_default"}],
        }
        return flatbuffer.encode(model)


def _operator_code(name: str) -> dict[str, Any]:
    number = ENUMS["BuiltinOperator"].members.index(name)
    return {
        "builtin_code": name,
        "deprecated_builtin_code": min(number, _GREATEST_OLD_CODE),
        "version": _FIRST_VERSIONS.get(name, 1),
    }


def sizes_of(sizes: Sequence[Any]) -> Array:
    """A shape, axes or amounts as an operand. A `?` is -1."""
    return np.array([-1 if size is None else size for size in sizes], dtypes.I32)


def has_kernel(op: ProfiledOp, *storage: dtypes.DType) -> bool:
    """Whether `op` is on float32, or on codes of one of these types with one scale each."""
    if not op.is_quantized:
        return op.dtype == dtypes.F32
    grids = [types.quantization_of(type) for type in (*op.operand_types, *op.result_types)]
    return op.dtype in storage and all(g and g.storage == op.dtype and is_usual(g) for g in grids)


def is_usual(grid: types.Quantization) -> bool:
    """The kernels take one scale for an activation, and no zero point for 16 bits."""
    return grid.is_per_tensor and (grid.storage != dtypes.I16 or not grid.zero_points[0])


def may_ignore_scales(writer: ModelWriter, op: ProfiledOp) -> bool:
    """For the kernels that read no scale: whether the op means that too."""
    elements = {types.element_of(type) for type in (*op.operand_types, *op.result_types)}
    return len(elements) == 1 or op.profile.data in writer.RUNTIMES
