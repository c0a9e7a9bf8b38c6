"""Constants that are nodes, as some exporters write scales."""

from qdialect import builder
from qdialect.builder import Tensor
from qdialect.frontends.onnx.reader import Operator, converts
from qdialect.ir.dtypes import F32, I64
from qdialect.ir.errors import Error

_FORMS = {
    "value": ("TENSOR", None),
    "value_float": ("FLOAT", F32),
    "value_floats": ("FLOATS", F32),
    "value_int": ("INT", I64),
    "value_ints": ("INTS", I64),
}


@converts("Constant", inputs=0)
def constant(op: Operator) -> Tensor:
    for name, (kind, dtype) in _FORMS.items():
        if name in op.attributes:
            return builder.constant(op.attribute(name, kind), dtype)
    raise Error(f"needs one of the attributes {', '.join(_FORMS)}")
