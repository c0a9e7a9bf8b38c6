"""Loads object code into this process and makes its entry callable from Python."""

import ctypes
from collections.abc import Callable, Mapping

import llvmlite.binding as llvm
import numpy as np

from qdialect.dtypes import U8, Array
from qdialect.lowering.constants import ALIGNMENT
from qdialect.lowering.jit.entry import ENTRY, python_symbols

_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDefinition), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def aligned_bytes(count: int) -> Array:
    spare = np.empty(count + ALIGNMENT, U8)
    start = -spare.ctypes.data % ALIGNMENT
    return spare[start : start + count]


def load(code: bytes, constants: Mapping[str, bytes]) -> Callable[..., int]:
    """The entry of `code`, with its constants bound by address. It keeps all it needs alive."""
    llvm.initialize_native_target()
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    stored = {name: aligned_bytes(len(data)) for name, data in constants.items()}
    for name, array in stored.items():
        array[:] = np.frombuffer(constants[name], U8)
        builder.import_symbol(name, array.ctypes.data)
    for name, address in python_symbols().items():
        builder.import_symbol(name, address)
    # A linker of its own, since a shared one never frees a library's name.
    linker = llvm.create_lljit_compiler()
    library = builder.export_symbol(ENTRY).link(linker, "program")
    definition = _MethodDefinition(b"program", library[ENTRY], _FASTCALL, None)
    entry: Callable[..., int] = _new_function(
        definition, (stored, linker, library, definition), None
    )
    return entry
