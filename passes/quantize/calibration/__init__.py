"""Post-training quantization: measure a float program's tensors, then put them on grids."""
