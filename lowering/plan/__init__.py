"""The passes that turn q ops into kernels, and plan their tiles, layouts and memory."""
