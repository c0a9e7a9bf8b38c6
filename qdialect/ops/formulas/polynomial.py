"""Horner's rule, with each step rounded."""

from collections.abc import Sequence

from qdialect.builder import Tensor, constant


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """`coefficients[0] + coefficients[1] * x + ...`."""
    total = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
