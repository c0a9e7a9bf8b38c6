"""The program of the helper process in which LLVM turns its IR into machine code.

LLVM answers some inputs by ending its process, and others by never returning. Here neither harms
the user's. This file runs as a script and imports nothing of qdialect, so that it starts quickly.

Standard input carries pickled jobs, and `None` after the last job of a batch. Standard output gets
one byte for each finished job, and then the pickled results of the batch. If the process dies, the
count of bytes tells which job was at fault.
"""

import functools
import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any, TypedDict

TIMED_OUT = 86
"""The exit status after a job has used up its time."""
_STACK_BYTES = 64 << 20
"""LLVM recurses along long chains of instructions."""


class Job(TypedDict):
    sources: list[str]
    """Texts of LLVM IR, which are linked into one module."""
    machine: tuple[str, str, str, str]
    """The triple, the CPU, the features and the ABI."""
    as_assembly: bool
    optimizes: bool
    seconds: float
    """Of processor time, so that a busy machine fails no job."""


@functools.cache
def _target_machine(triple: str, cpu: str, features: str, abi: str, level: int) -> Any:
    import llvmlite.binding as llvm

    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=level, reloc="pic", codemodel="small", abiname=abi
    )


def _generate(job: Job) -> bytes | str:
    """The object file or the assembly, or else LLVM's reason for refusing the sources."""
    import llvmlite.binding as llvm

    machine = _target_machine(*job["machine"], 2 if job["optimizes"] else 0)
    # The global context would keep every constant that it has ever seen.
    with llvm.create_context() as context, ExitStack() as stack:
        try:
            parts = [stack.enter_context(llvm.parse_assembly(s, context)) for s in job["sources"]]
            for part in parts:
                part.triple, part.data_layout = machine.triple, str(machine.target_data)
            module, *others = parts
            for other in others:
                module.link_in(other)
            module.verify()
        except RuntimeError as error:
            return " ".join(str(error).splitlines()[:2])
        # The code is already vectorized and unrolled, so LLVM only tidies it. Its default
        # pipelines would hoist sign extensions out of loops, where instruction selection no longer
        # sees them and so misses the widening multiplies.
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        manager = llvm.create_new_module_pass_manager()
        if job["optimizes"]:
            manager.add_simplify_cfg_pass()
            manager.add_instruction_combine_pass()
        manager.run(module, llvm.create_pass_builder(machine, options))
        if job["as_assembly"]:
            return str(machine.emit_assembly(module)).encode()
        return bytes(machine.emit_object(module))


def _generate_in_time(job: Job) -> bytes | str:
    """Nothing can interrupt LLVM, so it runs in a thread, and this one watches the clock."""
    results: list[bytes | str] = []
    deadline = time.process_time() + job["seconds"]
    thread = threading.Thread(target=lambda: results.append(_generate(job)))
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
        if not results and time.process_time() > deadline:
            os._exit(TIMED_OUT)
    return results[0]


def _receive(jobs: "queue.SimpleQueue[Job | None]") -> None:
    """Takes jobs as they come, so that their sender never waits. Ends the process with it."""
    try:
        while True:
            jobs.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    # Ctrl-C reaches every process of a terminal, but what it ends is for the parent to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=[jobs]).start()
    threading.stack_size(_STACK_BYTES)
    sys.path += sys.argv[1:]
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    while True:
        results = []
        while (job := jobs.get()) is not None:
            results.append(_generate_in_time(job))
            os.write(sys.stdout.fileno(), b".")
        pickle.dump(results, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main()
    except BaseException as error:
        print(repr(error), file=sys.stderr, flush=True)
    os._exit(1)  # An orderly exit would wait for the thread that reads the jobs.
