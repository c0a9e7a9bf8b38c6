"""The ratios of input scale to output scale that XNNPACK takes, as numbers or as tensors."""

from typing import Any


def fits_sum(ratio: Any) -> Any:
    return (ratio >= 2.0**-10) & (ratio < 256)


def fits_product(ratio: Any) -> Any:
    return (ratio >= 2.0**-16) & (ratio < 256)


def fits_conversion(ratio: Any) -> Any:
    return (ratio >= 2.0**-8) & (ratio <= 128)
