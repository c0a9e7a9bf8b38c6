"""The rules of `q-quantize`, for groups of dequantize, float op and quantize."""
