"""The tensors of a program in .npy and .npz files."""

import io
import tokenize
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np

from qdialect import dtypes
from qdialect.api import reporting_os_errors
from qdialect.dtypes import Array
from qdialect.errors import Error
from qdialect.signature import TensorInfo, checked_inputs

_DAMAGED = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


def read_inputs(paths: Sequence[str], infos: Sequence[TensorInfo]) -> list[Array]:
    """The checked inputs: from one .npy each, in order, or from one .npz, by name."""
    files = [_read(path) for path in paths]
    arrays = [file for file in files if not isinstance(file, dict)]
    if len(files) == 1 and isinstance(named := files[0], dict):
        if missing := [repr(info.name) for info in infos if info.name not in named]:
            found = ", ".join(map(repr, named))
            raise Error(f"{paths[0]}: no array named {', '.join(missing)}; it has {found}")
        arrays = [named[info.name] for info in infos]
    elif len(arrays) != len(files):
        raise Error("give one .npy file for each input, or one .npz file for all")
    arrays[: len(infos)] = map(_narrowed, arrays, infos)
    return checked_inputs(infos, arrays)


def _read(path: str) -> Array | dict[str, Array]:
    with reporting_os_errors(path), open(path, "rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: np.asarray(array) for name, array in loaded.items()}
        except _DAMAGED:
            raise Error(f"{path}: not a complete .npy or .npz file of numbers") from None


def _narrowed(array: Array, info: TensorInfo) -> Array:
    """.npy has no 4-bit or bf16 type: numpy saves raw bytes, and `to_npz` a wider type."""
    wide = dtypes.widened(np.empty(0, info.dtype)).dtype
    if wide == info.dtype:
        return array
    if array.dtype == np.dtype(f"V{info.dtype.itemsize}"):
        return array.view(info.dtype)
    if array.dtype.newbyteorder("=") != wide:
        return array
    narrow = array.astype(wide).astype(info.dtype)
    if not np.array_equal(narrow.astype(wide), array, equal_nan=True):
        raise Error(f"input {info.name!r} has values that are not values of {info.dtype}")
    return narrow


def to_npz(names: Sequence[str], arrays: Sequence[Array]) -> bytes:
    """An .npz file of `arrays`, in order. A name that repeats gains underscores."""
    # `np.savez` takes the names as keywords, so it would misread one such as "file".
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in zip(names, arrays):
            while f"{name}.npy" in archive.namelist():
                name += "_"
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, dtypes.widened(array), allow_pickle=False)
    return stream.getvalue()
