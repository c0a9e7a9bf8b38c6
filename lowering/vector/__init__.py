"""Vector code: how it is written from Python, and the fixed-point vector ops."""
