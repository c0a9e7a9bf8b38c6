"""The worker threads, which all functions share. They live in native code, without the GIL."""

import contextlib
import ctypes
import os
import sys
import threading

import numpy as np

from qdialect.lowering.jit.loader import Library, address_of, aligned_bytes
from qdialect.lowering.jit.threads import native

MAX_THREADS = 1024

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThread_allocate_lock", ctypes.pythonapi))


class _Pool:
    def __init__(self) -> None:
        memory = aligned_bytes(8 * native.MAILBOX_WORDS * MAX_THREADS)
        self.mailboxes = memory.view(np.uint64).reshape(MAX_THREADS, -1)
        self.library: Library | None = None
        self.reset()
        # Workers outlive the interpreter's teardown, so their code and mailboxes must too.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def reset(self) -> None:
        """A forked child has no workers. It starts its own when a call needs them."""
        self.mailboxes[:] = 0
        self.changing = threading.Lock()

    def load(self, code: bytes) -> dict[str, int]:
        """Links the scheduler's object file, unless that is done. Returns what programs call."""
        names = native.OPEN_TEAM, native.RUN_STEP, native.CLOSE_TEAM
        with self.changing:
            if self.library is None:
                symbols = {
                    native.MAILBOXES: self.mailboxes.ctypes.data,
                    native.YIELD: _yield_address(),
                    native.PARK: address_of(ctypes.pythonapi[native.PARK]),
                    native.WAKE: address_of(ctypes.pythonapi[native.WAKE]),
                }
                self.library = Library([code], {}, symbols, [*names, native.SERVE])
            return {name: self.library[name] for name in names}

    def start_workers(self, count: int) -> None:
        """Sees to it that there are `count` workers."""
        assert self.library is not None
        serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.library[native.SERVE])
        with self.changing:
            for mailbox in self.mailboxes[:count]:
                if not mailbox[native.LOCK]:
                    mailbox[native.LOCK] = _new_lock()
                    arguments = (mailbox.ctypes.data,)
                    # If the system has no thread to give, the others do this one's parts.
                    with contextlib.suppress(RuntimeError):
                        threading.Thread(None, serve, "qdialect", arguments, daemon=True).start()


def _yield_address() -> int:
    if sys.platform == "win32":
        return address_of(ctypes.windll.kernel32.SwitchToThread)
    return address_of(ctypes.CDLL(None).sched_yield)


POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.reset)
