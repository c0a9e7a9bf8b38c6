"""The tensors of a program in .npy and .npz files, or as raw bytes."""

import hashlib
import io
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from qdialect.files import read_bytes, reporting_os_errors
from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo, checked_inputs
from qdialect.ir.types import fits, static

RAW_SUFFIXES = ".bin", ".raw", ".dat"

_MAX_NAME_BYTES = 65_000
"""A zip file has 16 bits for the length of a member's name."""

_PARENT_FOLDER = re.compile(r"(?<![^/\\])\.\.(?=[/\\])")


def read_input_sets(
    paths: Sequence[str], infos: Sequence[TensorInfo], rename: Callable[[str], str] = str
) -> list[list[Array]]:
    """The checked inputs of each run: from one file each, in order, or from one .npz, by name."""
    files = [read(path) for path in paths]
    arrays = [file for file in files if not isinstance(file, dict)]
    if len(files) == 1 and isinstance(named := files[0], dict):
        arrays = _pick(restored(named, (info.name for info in infos)), infos, rename, paths[0])
    elif len(arrays) != len(files):
        raise Error("give one .npy file for each input, or one .npz file for all")
    return split_input_sets(arrays, infos)


def _pick(
    named: dict[str, Array], infos: Sequence[TensorInfo], rename: Callable[[str], str], path: str
) -> list[Array]:
    found = ", ".join(map(repr, named))
    if any(info.name not in named for info in infos):
        named = {rename(key): array for key, array in named.items()} | named
    if missing := [repr(info.name) for info in infos if info.name not in named]:
        raise Error(f"{path}: no array named {', '.join(missing)}; it has {found}")
    return [named[info.name] for info in infos]


def split_input_sets(arrays: Sequence[Array], infos: Sequence[TensorInfo]) -> list[list[Array]]:
    """An array with one more axis in front holds a value for each run."""
    arrays = [*map(fitted, arrays, infos), *arrays[len(infos) :]]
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
    if not isinstance(named := read(path), dict):
        raise Error(f"{path}: expected an .npz file of named arrays")
    return restored(named, names)


def key_of(name: str) -> str:
    """`name`, or a stand-in if a zip file cannot hold it or could unpack it outside its folder."""
    harmless = _PARENT_FOLDER.sub("__", "".join(c if c.isprintable() else "_" for c in name))
    if harmless == name and len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{harmless[:100]}~{digest[:12]}"


def restored(arrays: Mapping[str, Array], names: Iterable[str]) -> dict[str, Array]:
    by_key = {key_of(name): name for name in names}
    return {by_key.get(key, key): array for key, array in arrays.items()}


def read(path: str) -> Array | dict[str, Array]:
    """A folder is like an .npz file: its .npy and raw files are its arrays."""
    if Path(path).is_dir():
        with reporting_os_errors(path):
            files = sorted(Path(path).iterdir())
        # macOS leaves a hidden "._" file beside each file on a memory card.
        wanted = [
            f for f in files if f.suffix.lower() in (".npy", *RAW_SUFFIXES) and f.name[0] != "."
        ]
        if len({file.stem for file in wanted}) < len(wanted):
            raise Error(f"{path}: two of its files have one name")
        return {file.stem: np.asarray(read(str(file))) for file in wanted}
    if Path(path).suffix.lower() in RAW_SUFFIXES:
        return np.frombuffer(read_bytes(path), dtypes.U8)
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


def fitted(array: Array, info: TensorInfo) -> Array:
    """`array` in the type and the shape of the tensor, perhaps with an axis for the run in front.

    It may be flat, or raw little-endian bytes, or lack its batch axis. One that does not fit in
    any of these ways is left for the usual checks to refuse.
    """
    array, shape = _narrowed(array, info), info.shape
    if array.dtype == info.dtype and fits(array.shape, shape):
        return array
    if array.dtype.kind in "SV" and array.dtype != info.dtype and array.dtype.names is None:
        array = np.frombuffer(array.tobytes(), dtypes.U8)
    if None not in shape and (size := math.prod(static(shape))):
        is_raw = array.dtype == dtypes.U8 != info.dtype
        row = size * info.dtype.itemsize if is_raw else size
        is_flat = array.ndim == 1 or array.shape[1:] == (row,)
        if is_flat and array.size and array.size % row == 0:
            flat = (
                np.ascontiguousarray(array).view(info.dtype.newbyteorder("<")) if is_raw else array
            )
            runs = flat.reshape(-1, *static(shape))
            return runs[0] if len(runs) == 1 else runs
    if shape[:1] in ((1,), (None,)) and fits(array.shape, shape[1:]):
        return array[None]
    if shape[:1] == (1,) and array.ndim == len(shape) and fits(array.shape[1:], shape[1:]):
        return array[:, None] if len(array) > 1 else array
    return array


def _narrowed(array: Array, info: TensorInfo) -> Array:
    """.npy lacks the types of ml_dtypes: numpy saves raw bytes, and `to_npz` a wider type."""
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
                np.save(member, dtypes.widened(np.asarray(array)), allow_pickle=False)
    return stream.getvalue()


def stacked(arrays: Sequence[Array]) -> Array:
    """The values of a tensor in several runs, with an axis for the run unless there is only one."""
    if len({array.shape for array in arrays}) > 1:
        raise Error("the sets of inputs have several shapes, so they cannot be saved together")
    return arrays[0] if len(arrays) == 1 else np.stack(arrays)
