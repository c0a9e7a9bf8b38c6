"""Which inherited recipes are known to give the bits of the profile that inherits them."""

from qdialect.profiles.profile import ANY_OP

_SHARED = {
    # tflite-micro is built from LiteRT's reference kernels; it has recipes where they differ.
    ("tflite-micro", "litert"): {ANY_OP},
    # XNNPACK's own recipe hands uint8 depthwise convolutions on, as the runtime does.
    ("xnnpack", "litert"): {"q.conv"},
    # Fusing Q/DQ groups leaves these as the specification has them.
    ("onnxruntime", "onnx"): {
        "q.quantize",
        "q.clamp",
        "q.conv",
        "q.matmul",
        "q.fully_connected",
        "q.max_pool",
    },
}


def is_modelled(profile: str, source: str, op_name: str) -> bool:
    """Whether the recipe that `profile` got from `source` stands for its own arithmetic."""
    # Every runtime dequantizes with the same single product.
    if profile == source or op_name == "q.dequantize":
        return True
    return not _SHARED.get((profile, source), set()).isdisjoint({op_name, ANY_OP})
