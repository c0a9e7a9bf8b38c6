"""Compiled code from the disk cache, or else from the compiler, which is imported only then."""

from xdsl.dialects.builtin import ModuleOp

from qdialect.lowering.interface import lowered_functions
from qdialect.lowering.jit.binary import Binary
from qdialect.lowering.jit.cache.fingerprint import fingerprint, sources_predate, toolchain
from qdialect.lowering.jit.cache.store import Store, user_store
from qdialect.lowering.jit.forking import DELAYING_FORKS
from qdialect.lowering.llvm.processes import start_early


def _entry_for(
    module: ModuleOp, cpu: str, team_size: int, since: float | None
) -> tuple[Store | None, str | None]:
    """The store, if it is to be used, and the key of `module`, if it has one."""
    store = user_store()
    if store and (since is None or not sources_predate(since)):
        store = None
    if store:
        try:
            with DELAYING_FORKS:
                toolchain()
        except OSError:
            store = None
    # Later stages have branches and locations that a fingerprint does not cover.
    has_key = store and not lowered_functions(module)
    return store, fingerprint(module, cpu, team_size) if has_key else None


def stored_binary(module: ModuleOp, cpu: str, team_size: int, since: float | None) -> Binary | None:
    """The code of an equal module that was compiled before. `module` need not be verified."""
    return _read(*_entry_for(module, cpu, team_size, since))


def _read(store: Store | None, key: str | None) -> Binary | None:
    return Binary.from_bytes(data) if store and key and (data := store.read(key)) else None


def binary_for(module: ModuleOp, cpu: str, team_size: int, since: float | None) -> Binary:
    """The code of a verified module with one entry function.

    `since` is when this process began to import the compiler; with `None` the cache is not used.
    """
    store, key = _entry_for(module, cpu, team_size, since)
    if (found := _read(store, key)) is not None:
        return found

    start_early()
    with DELAYING_FORKS:
        from qdialect.lowering.jit.compiler import compile_binary
        from qdialect.lowering.targets import runnable_target

        target = runnable_target(cpu)
    # An edit may have reached a module that was imported only now.
    store = store if since is not None and store and sources_predate(since) else None
    binary = compile_binary(module.clone(), target, team_size, store)
    if store and key:
        store.write({key: binary.to_bytes()})
    return binary
