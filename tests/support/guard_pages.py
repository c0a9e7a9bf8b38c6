"""Buffers that touch unreadable pages, so that one stray byte ends the process."""

import ctypes
import math
import mmap
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np

import qdialect as qd
from qdialect.lowering.jit import executable, loader


def guarded(size, at_end, alignment=1):
    """Bytes that end right before a forbidden page, or start right after one."""
    page = mmap.PAGESIZE
    room = -(-size // page) * page
    try:
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    except OSError:
        raise MemoryError from None  # As numpy would.
    protect = ctypes.CDLL(None).mprotect
    for guard in (memory, memory[page + room :]):
        assert protect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), 0) == 0
    start = page + (room - size) // alignment * alignment * at_end
    return memory[start : start + size]


def guarded_array(shape, dtype, at_end):
    return guarded(math.prod(shape) * dtype.itemsize, at_end).view(dtype).reshape(shape)


def guarded_copy(array, at_end):
    copy = guarded_array(array.shape, array.dtype, at_end)
    copy[...] = array
    return copy


@contextmanager
def guarding(at_end):
    """Guards the inputs, results, state, constants and arena of what is compiled and called."""
    allocate = partial(guarded, at_end=at_end, alignment=loader.ALIGNMENT)
    call = qd.CompiledFunction.__call__

    def call_on_copies(function, *inputs, **options):
        copies = (guarded_copy(x, at_end) if type(x) is np.ndarray else x for x in inputs)
        return call(function, *copies, **options)

    with (
        patch.object(loader, "aligned_bytes", allocate),
        patch.object(executable, "aligned_bytes", allocate),
        patch.object(executable, "_empty", partial(guarded_array, at_end=at_end)),
        patch.object(qd.CompiledFunction, "__call__", call_on_copies),
    ):
        yield
