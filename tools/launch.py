"""The entry points of the installed commands.

Importing a tool takes most of a short run, so this module imports nothing slow before it is ready
for Ctrl-C.
"""

import os
import signal
from importlib import import_module

FAILED = 2
"""The exit status after an error. 1 is kept for a comparison that finds a difference."""

INTERRUPTED = 130
"""What a shell reports for a process that SIGINT ended."""


def _exit_at_once(*_: object) -> None:
    os._exit(INTERRUPTED)


def _run(tool: str) -> int:
    usual = signal.getsignal(signal.SIGINT)
    # An exception would not do: some libraries catch it, or turn it into an ImportError.
    # A job in the background ignores the signal, and goes on doing so.
    while_idle = _exit_at_once if usual is signal.default_int_handler else usual
    signal.signal(signal.SIGINT, while_idle)
    main = import_module(f"qdialect.tools.{tool}").main
    try:
        signal.signal(signal.SIGINT, usual)
        status: int = main()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        # A bug of ours. Python's own status would be 1, which reads as "the bits differ".
        import_module("traceback").print_exc()
        return FAILED
    finally:
        signal.signal(signal.SIGINT, while_idle)


def qopt() -> int:
    return _run("qopt")


def qrun() -> int:
    return _run("qrun")


def qdiff() -> int:
    return _run("qdiff")
