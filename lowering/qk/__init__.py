"""The qk dialect: kernels on buffers."""
