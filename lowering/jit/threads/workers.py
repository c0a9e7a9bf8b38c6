"""The worker threads, which all functions share. They live in native code, without the GIL."""

import contextlib
import ctypes
import os
import sys
import threading

import numpy as np

from qdialect.lowering.jit.loader import Library, address_of, aligned_bytes
from qdialect.lowering.jit.threads import native as scheduler

MOST_THREADS = 1024

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_size_t)(("PyThread_allocate_lock", ctypes.pythonapi))


class _Pool:
    def __init__(self) -> None:
        memory = aligned_bytes(8 * scheduler.MAILBOX_WORDS * MOST_THREADS)
        self.mailboxes = memory.view(np.uint64).reshape(MOST_THREADS, -1)
        self.library: Library | None = None
        self.reset()
        # Workers outlive the interpreter's teardown, so their code and mailboxes must too.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def reset(self) -> None:
        """A forked child has no workers. It starts its own when a call needs them."""
        self.mailboxes[:] = 0
        self.changing = threading.Lock()

    def load(self, code: bytes) -> int:
        """Links the scheduler's object file, unless that is done, and returns `run_steps`."""
        with self.changing:
            if self.library is None:
                symbols = {
                    scheduler.MAILBOXES: self.mailboxes.ctypes.data,
                    scheduler.YIELD: _yield_address(),
                    scheduler.PARK: address_of(ctypes.pythonapi[scheduler.PARK]),
                    scheduler.WAKE: address_of(ctypes.pythonapi[scheduler.WAKE]),
                }
                self.library = Library([code], {}, symbols, [scheduler.RUN_STEPS, scheduler.SERVE])
            return self.library[scheduler.RUN_STEPS]

    def hire(self, count: int) -> None:
        """Sees to it that there are `count` workers."""
        assert self.library is not None
        serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.library[scheduler.SERVE])
        with self.changing:
            for mailbox in self.mailboxes[:count]:
                if not mailbox[scheduler.LOCK]:
                    mailbox[scheduler.LOCK] = _new_lock()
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
