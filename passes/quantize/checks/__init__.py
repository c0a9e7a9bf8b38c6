"""Compares quantized tensors with the float ones, to report noise and to prevent damage."""
