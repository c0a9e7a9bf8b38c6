"""JPEG and PNG files as the inputs of a model."""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qdialect.files import read_bytes
from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo
from qdialect.ir.types import format_shape

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FORMATS = "JPEG", "PNG", "WEBP"
"""Browsers save the last under the names of the others."""


class Normalization(NamedTuple):
    """A pixel from 0 to 255 stands for `(pixel - mean) / std`, by channel or for all channels."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __str__(self) -> str:
        mean, std = (",".join(f"{x:g}" for x in numbers) for numbers in self)
        return f"--mean {mean} --std {std}"


UNIT = Normalization((0,), (255,))
IMAGENET = Normalization((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


def is_image(path: str) -> bool:
    return Path(path).suffix.lower() in (".jpg", ".jpeg", ".png")


def usual_normalization(info: TensorInfo) -> Normalization:
    """Models with their channels first mostly come from PyTorch, and share its habit."""
    return IMAGENET if _channel_axis(info) == -3 and info.shape[-3] == 3 else UNIT


def takes_pixels(info: TensorInfo) -> bool:
    """Whether the input's codes are the pixels, unless the user says otherwise."""
    return info.dtype in (dtypes.I8, dtypes.U8)


def read_image(path: str, info: TensorInfo, normalization: Normalization | None) -> Array:
    """The picture, stretched to the input's size. Without a normalization, pixels are codes."""
    axis = _channel_axis(info)
    height, width = info.shape[-3:-1] if axis == -1 else info.shape[-2:]
    channels = info.shape[axis] or 0
    pixels = np.atleast_3d(_decode(path, _MODES[channels], height, width))
    if normalization is None:
        values = pixels.astype(int) + dtypes.limits(info.dtype)[0]
    else:
        if {len(normalization.mean), len(normalization.std)} - {1, channels}:
            raise Error(f"{normalization} does not fit the {channels} channel(s) of {info.name!r}")
        values = (pixels - np.array(normalization.mean)) / np.array(normalization.std)
    values = np.moveaxis(values, -1, axis)
    if normalization is not None and info.dtype not in dtypes.FLOATS:
        if np.ndim(info.scale):
            raise Error(f"a picture needs an input with one scale, unlike {info.name!r}")
        codes = np.rint(values / (info.scale or 1)) + (info.zero_point or 0)
        values = codes.clip(*dtypes.limits(info.dtype))
    return np.asarray(
        values.astype(info.dtype).reshape((1,) * (len(info.shape) - 3) + values.shape)
    )


def _channel_axis(info: TensorInfo) -> int:
    if len(info.shape) >= 3 and set(info.shape[:-3]) <= {1, None}:
        for axis in (-1, -3):
            if info.shape[axis] in _MODES:
                return axis
    raise Error(
        f"a picture needs an input with a height, a width and 1, 3 or 4 channels, "
        f"but {info.name!r} has the shape {format_shape(info.shape)}"
    )


def _decode(path: str, mode: str, height: int | None, width: int | None) -> Array:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise Error(f"{path}: reading pictures needs Pillow; install qdialect[images]") from None
    contents = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            # A camera stores its picture as the sensor saw it, and notes how it was held.
            image: Any = ImageOps.exif_transpose(Image.open(contents, formats=_FORMATS))
            if image.mode.startswith("I"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data and mode != "RGBA":
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            size = width or image.width, height or image.height
            return np.asarray(image.convert(mode).resize(size, Image.Resampling.BILINEAR))
    except Image.DecompressionBombError:
        raise Error(f"{path}: the picture has too many pixels") from None
    except (OSError, SyntaxError, ValueError):
        raise Error(f"{path}: not a complete JPEG or PNG file") from None
