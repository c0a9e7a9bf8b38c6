"""Loads object code into this process and makes its functions callable from Python."""

import ctypes
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from qdialect.ir.dtypes import U8, Array
from qdialect.lowering.jit.forking import DELAYING_FORKS

ALIGNMENT = 64
"""What the compiler assumes of constants and the arena. Loading must not import it to ask."""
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


def aligned_copy(data: bytes | memoryview) -> Array:
    copy = aligned_bytes(len(data))
    copy[:] = np.frombuffer(data, U8)
    return copy


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Library:
    """Linked code, with its constants bound by address. It is unloaded when this is dropped."""

    def __init__(
        self,
        objects: Iterable[bytes],
        constants: Mapping[str, Array],
        symbols: Mapping[str, int],
        exports: Iterable[str],
    ) -> None:
        builder = llvm.JITLibraryBuilder().add_current_process()
        for code in objects:
            builder.add_object_img(code)
        self._constants = constants
        for name, array in self._constants.items():
            builder.import_symbol(name, array.ctypes.data)
        for name, address in symbols.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        with DELAYING_FORKS:
            llvm.initialize_native_target()
            # A linker of its own, since a shared one never frees a library's name.
            linker = llvm.create_lljit_compiler()
            self._linked = (linker, builder.link(linker, "program"))

    def __getitem__(self, name: str) -> int:
        return int(self._linked[1][name])

    def builtin(self, name: str) -> Callable[..., int]:
        """A function with Python's fast calling convention. It keeps the library alive."""
        definition = _MethodDefinition(b"program", self[name], _FASTCALL, None)
        function: Callable[..., int] = _new_function(definition, (self, definition), None)
        return function
