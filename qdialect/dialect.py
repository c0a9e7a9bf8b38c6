"""The q dialect: importing this registers every built-in op and profile."""

import pkgutil
from importlib import import_module
from pathlib import Path

from xdsl.dialect_interfaces.constant_materialization import ConstantMaterializationInterface
from xdsl.ir import Attribute, Dialect, Operation

from qdialect.ir.accumulator import AccumulatorAttr
from qdialect.ir.attributes import ElementsAttr, NodeAttr, ProfileAttr, RoundingAttr
from qdialect.ir.types import QuantizedType
from qdialect.ops.base import OPS
from qdialect.ops.casts import ConstantOp
from qdialect.ops.fused import FusedOp, YieldOp
from qdialect.ops.quant import DcastOp, QcastOp, QuantCastOp, ScastOp
from qdialect.profiles.profile import PROFILES, RESERVED

for _family in pkgutil.iter_modules([str(Path(__file__).with_name("ops"))]):
    import_module(f"qdialect.ops.{_family.name}")

# A profile must be registered after the one that it inherits from.
for _profile in ("onnx", "litert", "onnxruntime", "xnnpack", "tract"):
    import_module(f"qdialect.profiles.{_profile}")

BUILT_IN_OPS = tuple(op for op in OPS.values() if op.__module__.startswith("qdialect."))
BUILT_IN_PROFILES = tuple(PROFILES)
RESERVED.update(BUILT_IN_PROFILES)


class _Materializer(ConstantMaterializationInterface):
    def materialize_constant(self, value: Attribute, type: Attribute) -> Operation | None:
        if not isinstance(value, ElementsAttr):
            return None
        return ConstantOp.create(result_types=[type], properties={"value": value})


def q_dialect() -> Dialect:
    """The dialect with all the ops that are registered by now."""
    ops = [op for op in OPS.values() if not issubclass(op, QuantCastOp)]
    attributes: list[type[Attribute]] = [
        AccumulatorAttr,
        ElementsAttr,
        NodeAttr,
        ProfileAttr,
        RoundingAttr,
    ]
    return Dialect("q", [*ops, FusedOp, YieldOp], attributes, [_Materializer()])


Quant = Dialect("quant", [QcastOp, DcastOp, ScastOp], [QuantizedType])
