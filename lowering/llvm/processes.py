"""Hands LLVM IR to helper processes, and turns the death of one into an error."""

import atexit
import io
import os
import pickle
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import llvmlite

from qdialect.ir.errors import Error, LocatedError, brief
from qdialect.lowering.llvm import generator

if TYPE_CHECKING:
    from qdialect.lowering.targets import Target

TIME_LIMIT_VARIABLE = "QDIALECT_LLVM_SECONDS"
_BASE_SECONDS, _LINES_PER_SECOND = 60, 200
"""The default limit. A layer takes well under a second, but vectors of 128-bit lanes take long."""
_JOBS_PER_PROCESS = 500
"""llvmlite leaks about 60 KB for each job, so a process is replaced after this many."""
_LINES_PER_PROCESS = 4000
"""Less work than this does not repay the start of another process."""


class Unit(NamedTuple):
    """A text of LLVM IR that can be compiled by itself."""

    source: str
    origin: str
    """How a message names what this is the code of."""


class GenerationError(LocatedError):
    """LLVM ended its process, or did not finish."""


def _seconds_for(lines: int) -> float:
    if not (stated := os.environ.get(TIME_LIMIT_VARIABLE)):
        return _BASE_SECONDS + lines // _LINES_PER_SECOND
    with suppress(ValueError):
        if float(stated) > 0:
            return float(stated)
    raise Error(f"{TIME_LIMIT_VARIABLE} must be a positive number of seconds, not {stated!r}")


class _Process:
    """One run of `generator`, and the jobs that it has yet to answer."""

    def __init__(self) -> None:
        # Without `site` it starts sooner. It needs only llvmlite, whose folder it is given.
        packages = str(Path(llvmlite.__file__).parents[1])
        command = [sys.executable, "-I", "-S", generator.__file__, packages]
        try:
            self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self._child = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
            )
        except OSError as error:
            raise Error(f"cannot start the process that runs LLVM: {error}") from None
        assert isinstance(self._child.stdin, io.FileIO)
        assert isinstance(self._child.stdout, io.FileIO)
        self._requests, self._replies = self._child.stdin, io.BufferedReader(self._child.stdout)
        self.pending: list[tuple[str, generator.Job]] = []
        self.pending_lines = self.finished_jobs = 0
        _living.add(self)

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def submit(self, origin: str, job: generator.Job, lines: int) -> None:
        self.pending.append((origin, job))
        self.pending_lines += lines
        self._send(job)

    def _send(self, message: generator.Job | None) -> None:
        unsent = memoryview(pickle.dumps(message))
        # If the process has died, `collect` says of what.
        with suppress(OSError):
            while unsent:
                unsent = unsent[self._requests.write(unsent) :]

    def collect(self) -> list[bytes]:
        """Waits for the pending jobs, and returns their results in order."""
        self._send(None)
        finished = len(self._replies.read(len(self.pending)))
        try:
            results = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            raise self._failure(*self.pending[min(finished, len(self.pending) - 1)]) from None
        for (origin, _), result in zip(self.pending, results):
            if isinstance(result, str):
                raise LocatedError(f"{origin}: LLVM refuses this code: {result[:300]}")
        self.finished_jobs += len(self.pending)
        self.pending, self.pending_lines = [], 0
        return list(results)

    def take_messages(self) -> str:
        """What LLVM has printed since the last call. No job may be pending."""
        self._log.seek(0)
        messages = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        self._log.seek(0)
        return messages

    def _failure(self, origin: str, job: generator.Job) -> GenerationError:
        status, cpu = self._child.wait(), job["machine"][1]
        if status == generator.TIMED_OUT:
            what = f"did not finish its code for {cpu} in {job['seconds']:g} s"
            advice = f"set {TIME_LIMIT_VARIABLE} to wait longer, or choose another CPU"
        else:
            self._log.seek(0)
            last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            last_words = last_line.rpartition("): ")[2]  # An assertion first names its function.
            what = f"failed on its code for {cpu} ({brief(last_words) or f'status {status}'})"
            advice = "choose another CPU"
        return GenerationError(f"{origin}: LLVM {what}; {advice}, such as generic")

    def stop(self) -> None:
        self._child.kill()
        self._child.wait()
        for file in (self._requests, self._replies, self._log):
            file.close()

    def disown(self) -> None:
        """In a forked copy of its owner. The process ends when the last end of its input closes."""
        self._requests.close()
        self._child.returncode = 0


_idle: list[_Process] = []
_living: weakref.WeakSet[_Process] = weakref.WeakSet()


def _take_process() -> _Process:
    with suppress(IndexError):
        while not (process := _idle.pop()).is_running:
            process.stop()
        return process
    return _Process()


def start_early() -> None:
    """Lets a process get ready while the caller imports the compiler."""
    if not _idle:
        _idle.append(_Process())


def _usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1


class Batch:
    """Jobs that run side by side, and beside the caller, until it asks for their results.

    Entering the batch starts a process if none is idle, so enter it before the IR is written.
    """

    def __init__(self, target: "Target") -> None:
        self._machine = target.triple, target.cpu, target.llvm_features, target.architecture.abi
        self._processes: list[_Process] = []
        self._assigned: list[_Process] = []

    def __enter__(self) -> Self:
        self._processes.append(_take_process())
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self._processes:
            if _idle or process.pending or process.finished_jobs > _JOBS_PER_PROCESS:
                process.stop()
            else:
                _idle.append(process)

    def expect_much(self) -> None:
        """Starts a second process now, while the caller has nothing for the first yet."""
        if len(self._processes) < min(2, _usable_cores()):
            self._processes.append(_take_process())

    def submit(
        self, units: Sequence[Unit], *, as_assembly: bool = False, optimizes: bool = True
    ) -> None:
        """Asks for one object file, or one assembly text, of all `units` together."""
        process = min(self._processes, key=lambda process: process.pending_lines)
        if process.pending_lines > _LINES_PER_PROCESS and len(self._processes) < _usable_cores():
            self._processes.append(process := _take_process())
        sources = [unit.source for unit in units]
        lines = sum(source.count("\n") for source in sources)
        job = generator.Job(
            sources=sources,
            machine=self._machine,
            as_assembly=as_assembly,
            optimizes=optimizes,
            seconds=_seconds_for(lines),
        )
        process.submit(units[0].origin, job, lines)
        self._assigned.append(process)

    def results(self) -> list[bytes]:
        """What each `submit` asked for, in order."""
        found = {process: iter(process.collect()) for process in set(self._assigned)}
        assigned, self._assigned = self._assigned, []
        return [next(found[process]) for process in assigned]

    def take_messages(self) -> str:
        """LLVM's warnings, once the results are in."""
        return "".join(process.take_messages() for process in self._processes)


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _idle.pop().stop()


def _disown_all() -> None:
    for process in _living:
        process.disown()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
