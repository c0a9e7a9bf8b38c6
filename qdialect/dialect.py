"""The q dialect: importing this registers every built-in op and profile."""

import pkgutil
from importlib import import_module
from pathlib import Path

from xdsl.ir import Attribute, Dialect

from qdialect.ir.attributes import ElementsAttr, NodeAttr, ProfileAttr, RoundingAttr
from qdialect.ops.base import OPS
from qdialect.ops.fused import FusedOp, YieldOp
from qdialect.profiles.profile import PROFILES

for _family in pkgutil.iter_modules([str(Path(__file__).with_name("ops"))]):
    import_module(f"qdialect.ops.{_family.name}")

# A profile must be registered after the one that it inherits from.
for _profile in ("onnx", "litert", "onnxruntime", "xnnpack", "tract"):
    import_module(f"qdialect.profiles.{_profile}")

BUILT_IN_OPS = tuple(op for op in OPS.values() if op.__module__.startswith("qdialect."))
BUILT_IN_PROFILES = tuple(PROFILES)


def q_dialect() -> Dialect:
    """The dialect with all the ops that are registered by now."""
    attributes: list[type[Attribute]] = [ElementsAttr, NodeAttr, ProfileAttr, RoundingAttr]
    return Dialect("q", [*OPS.values(), FusedOp, YieldOp], attributes)
