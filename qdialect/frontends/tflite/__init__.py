"""The .tflite reader. Importing a family of operators registers its converters."""

from importlib import import_module

from qdialect.frontends.tflite.reader import Reader

__all__ = ["Reader"]

_FAMILIES = (
    *("products", "windows", "images", "elementwise", "activations", "comparisons", "reductions"),
    *("movement", "joining", "slicing", "gathers", "shapes", "quantization"),
    *("lstm", "svdf", "resources", "control", "detection"),
)
for _family in _FAMILIES:
    import_module(f"{__name__}.{_family}")
