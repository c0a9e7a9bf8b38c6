"""What the operating system lets this process use of its CPU."""

import ctypes
import functools
import sys

import llvmlite.binding as llvm

_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


@functools.cache
def may_use_amx() -> bool:
    """Asks Linux for Intel's tile registers. It ends a process that uses them without asking."""
    is_x86_linux = sys.platform == "linux" and llvm.get_process_triple().startswith("x86_64")
    if not (is_x86_linux and llvm.get_host_cpu_features().get("amx-int8")):
        return False
    arguments = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return bool(ctypes.CDLL(None).syscall(*arguments) == 0)
