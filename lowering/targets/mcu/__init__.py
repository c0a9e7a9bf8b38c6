"""Kernels for microcontrollers: few registers, no cache to speak of, and little memory."""
