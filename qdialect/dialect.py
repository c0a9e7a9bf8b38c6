"""The q dialect: importing this registers every built-in op and profile."""

from importlib import import_module

from xdsl.ir import Attribute, Dialect

from qdialect.builder import OPS
from qdialect.ir.attributes import ElementsAttr, NodeAttr, ProfileAttr, RoundingAttr
from qdialect.ops.fused import FusedOp, YieldOp
from qdialect.profiles.profile import PROFILES

_ELEMENTWISE = ("casts", "requant", "arithmetic", "activations", "functions", "bitwise")
_LAYERS = ("reductions", "normalization", "sliding", "pooling", "resizing", "products", "recurrent")
for _family in (*_ELEMENTWISE, "movement", "sized", *_LAYERS):
    import_module(f"qdialect.ops.{_family}")

# A profile must be registered after the one that it inherits from.
for _profile in ("onnx", "litert", "onnxruntime", "xnnpack", "tract"):
    import_module(f"qdialect.profiles.{_profile}")

BUILT_IN_PROFILES = tuple(PROFILES)


def q_dialect() -> Dialect:
    """The dialect with all the ops that are registered by now."""
    attributes: list[type[Attribute]] = [ElementsAttr, NodeAttr, ProfileAttr, RoundingAttr]
    return Dialect("q", [*OPS.values(), FusedOp, YieldOp], attributes)
