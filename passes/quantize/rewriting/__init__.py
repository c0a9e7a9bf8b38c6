"""Builds the quantized program: grids for its tensors, codes for its weights, and its ops."""
