"""Compiled code from the disk cache, or else from the compiler, which is imported only then."""

from contextlib import suppress

from xdsl.dialects.func import FuncOp

from qdialect.lowering.jit.binary import Binary
from qdialect.lowering.jit.cache.fingerprint import fingerprint, sources_predate
from qdialect.lowering.jit.cache.store import user_store
from qdialect.lowering.jit.forking import DELAYING_FORKS


def binary_for(function: FuncOp, cpu: str, threads: int, since: float | None) -> Binary:
    """The code of a verified, detached function, which this consumes.

    `since` is when this process began to import the compiler; with `None` the cache is not used.
    """
    store, key = user_store(), None
    if store and since is not None and sources_predate(since):
        with suppress(OSError), DELAYING_FORKS:
            key = fingerprint(function, cpu, threads)
    if store and key and (data := store.read(key)):
        return Binary.from_bytes(data)

    with DELAYING_FORKS:
        from qdialect.lowering.jit.compiler import compile_binary
        from qdialect.lowering.targets import runnable_target

        target = runnable_target(cpu)
    binary = compile_binary(function, target, threads)
    # An edit during the compile may have reached a module that was imported late.
    if store and key and since is not None and sources_predate(since):
        store.write(key, binary.to_bytes())
    return binary
