"""The tensors of a program in .npy and .npz files."""

import hashlib
import io
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from qdialect.api import reporting_os_errors
from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo, checked_inputs

_MAX_NAME_BYTES = 65_000
"""A zip file has 16 bits for the length of a member's name."""

_PARENT_FOLDER = re.compile(r"(?<![^/\\])\.\.(?=[/\\])")


def read_input_sets(paths: Sequence[str], infos: Sequence[TensorInfo]) -> list[list[Array]]:
    """The checked inputs of each run: from one .npy each, in order, or from one .npz, by name.

    An array with one more axis in front holds a value for each run.
    """
    arrays = _unchecked_inputs(paths, infos)
    stacked = {n for n, (a, info) in enumerate(zip(arrays, infos)) if a.ndim == len(info.shape) + 1}
    counts = sorted({len(arrays[n]) for n in stacked}) or [1]
    if len(counts) > 1 or not counts[0]:
        sizes = " and ".join(map(str, counts))
        raise Error(f"the inputs must hold one number of input sets, from 1, not {sizes}")
    return [
        checked_inputs(infos, [a[run] if n in stacked else a for n, a in enumerate(arrays)])
        for run in range(counts[0])
    ]


def read_named(path: str, names: Iterable[str] = ()) -> dict[str, Array]:
    """All arrays of an .npz file. Those that stand for one of `names` get that name."""
    if not isinstance(named := _read(path), dict):
        raise Error(f"{path}: expected an .npz file of named arrays")
    return _restored(named, names)


def key_of(name: str) -> str:
    """`name`, or a stand-in if a zip file cannot hold it or could unpack it outside its folder."""
    harmless = _PARENT_FOLDER.sub("__", "".join(c if c.isprintable() else "_" for c in name))
    if harmless == name and len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{harmless[:100]}~{digest[:12]}"


def _restored(arrays: Mapping[str, Array], names: Iterable[str]) -> dict[str, Array]:
    by_key = {key_of(name): name for name in names}
    return {by_key.get(key, key): array for key, array in arrays.items()}


def _unchecked_inputs(paths: Sequence[str], infos: Sequence[TensorInfo]) -> list[Array]:
    files = [_read(path) for path in paths]
    arrays = [file for file in files if not isinstance(file, dict)]
    if len(files) == 1 and isinstance(named := files[0], dict):
        named = _restored(named, (info.name for info in infos))
        if missing := [repr(info.name) for info in infos if info.name not in named]:
            found = ", ".join(map(repr, named))
            raise Error(f"{paths[0]}: no array named {', '.join(missing)}; it has {found}")
        arrays = [named[info.name] for info in infos]
    elif len(arrays) != len(files):
        raise Error("give one .npy file for each input, or one .npz file for all")
    arrays[: len(infos)] = map(_narrowed, arrays, infos)
    return arrays


def _read(path: str) -> Array | dict[str, Array]:
    with reporting_os_errors(path), open(path, "rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            # By member: numpy would take the key "x.npy" for the member that holds "x".
            members = loaded.zip.namelist()
            return {name.removesuffix(".npy"): np.asarray(loaded[name]) for name in members}
        except MemoryError:
            raise Error(f"{path}: its array does not fit in memory") from None
        except Exception:
            # numpy, zipfile and the decompressors raise a dozen kinds of error for a damaged file.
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
        for name, array in zip(map(key_of, names), arrays):
            while f"{name}.npy" in archive.namelist():
                name += "_"
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, dtypes.widened(array), allow_pickle=False)
    return stream.getvalue()
