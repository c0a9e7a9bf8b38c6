"""Compiles a program at any stage to the object code and data that the JIT loads.

Each kernel is an object file of its own. It comes from the cache, or else LLVM compiles it in
another process while the next one is being written here.
"""

import hashlib
import json
from collections.abc import Hashable
from dataclasses import replace
from itertools import islice

from xdsl.dialects.builtin import ModuleOp, StringAttr

from qdialect.ir.errors import error_at
from qdialect.ir.extents import parse_extent
from qdialect.ir.locations import node_of
from qdialect.lowering import progress
from qdialect.lowering.caller import Lowered, Step, lower_function
from qdialect.lowering.interface import Interface, lowered_entry
from qdialect.lowering.jit.binary import Argument, Binary, Signature, StepInfo
from qdialect.lowering.jit.cache.fingerprint import digest_of
from qdialect.lowering.jit.cache.store import Store
from qdialect.lowering.jit.entry import PROGRAM, entry_source
from qdialect.lowering.jit.forking import collect_new_objects, without_collection
from qdialect.lowering.jit.threads.native import clock_source, scheduler_source
from qdialect.lowering.jit.threads.steps import step_source
from qdialect.lowering.jit.updates import take_out_copies
from qdialect.lowering.kernels.from_ops import KernelReader
from qdialect.lowering.kernels.library import Library, Linkage, emit_kernel
from qdialect.lowering.llvm.printer import constants_of, print_units
from qdialect.lowering.llvm.processes import Batch, Unit
from qdialect.lowering.llvm.text import Text, TextCode, symbol
from qdialect.lowering.llvm.translate import Translator
from qdialect.lowering.qk.kernels import KernelOp
from qdialect.lowering.targets import Target
from qdialect.lowering.to_llvm import select_in_module
from qdialect.lowering.to_vector import check_legal, planned_kernels
from qdialect.lowering.vector.constant_pool import ConstantPool

_NAMELESS = "kernel"
_MANY_OPS = 64
"""With its constants, about eight layers of a network."""
_MANY_STEPS = 256
"""Optimizing the calls of so many kernels takes LLVM seconds, and saves a microsecond or two."""


def _kernel_source(
    op: KernelOp, reader: KernelReader, target: Target, *, is_shared: bool
) -> tuple[str, Linkage]:
    """LLVM IR for a function called `_NAMELESS`, written without building any ops."""
    text, tables = Text(target, is_alone=False), ModuleOp([])
    sink = Translator(target, code := TextCode(text))
    linkage = emit_kernel(op, reader, ConstantPool(tables), sink, is_shared=is_shared)
    for name, data in constants_of(tables).items():
        text.add_constant(name, data)
    text.add_function(_NAMELESS, None, code)
    return text.finish(), linkage


class _Objects(Library):
    """Makes each kernel an object file, instead of a function of the module.

    A kernel is named after its code, which kernels with different keys often share.
    """

    def __init__(self, module: ModuleOp, target: Target, batch: Batch, store: Store | None) -> None:
        super().__init__(module, ConstantPool(module))
        self._target, self._batch, self._store = target, batch, store
        self.cached: dict[str, bytes] = {}
        self._submitted: dict[str, None] = {}
        self._emitted: dict[str, Linkage] = {}
        """By the digest of their keys."""

    def define(
        self, op: KernelOp, reader: KernelReader, kind: str, key: Hashable, is_shared: bool
    ) -> Linkage:
        target = self._target
        digest = self._store and digest_of((key, target.cpu, target.llvm_features))
        if self._store and digest and (entry := self._store.read(digest)):
            header, _, code = bytes(entry).partition(b"\n")
            name, parameters, scratch_bytes = json.loads(header)
            if name not in self._submitted:
                self.cached[name] = code
            return Linkage(name, tuple(parameters), parse_extent(scratch_bytes))
        source, linkage = _kernel_source(op, reader, target, is_shared=is_shared)
        name = f"{kind}_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
        if name not in self.cached and name not in self._submitted:
            source = source.replace(f"@{_NAMELESS}(", f"{symbol(name)}(", 1)
            self._batch.submit([Unit(source, str(error_at(op, "")).rstrip(": "))])
            self._submitted[name] = None
        linkage = linkage._replace(name=name)
        if digest:
            self._emitted[digest] = linkage
        return linkage

    def remember(self, objects: list[bytes]) -> None:
        """Stores the new kernels. The objects of those that were submitted come first."""
        codes = self.cached | dict(zip(self._submitted, objects))
        entries = {
            digest: json.dumps([name, parameters, str(scratch)]).encode() + b"\n" + codes[name]
            for digest, (name, parameters, scratch) in self._emitted.items()
        }
        if self._store and entries:
            self._store.write(entries)


def _describe(step: Step) -> StepInfo:
    return StepInfo(step.summary.kind, step.summary.multiply_adds, node_of(step.op))


def _signature(interface: Interface, lowered: Lowered | None, team_size: int) -> Signature:
    inputs, outputs = (
        tuple(Argument(port.dtype, port.shape) for port in ports)
        for ports in (interface.inputs, interface.outputs)
    )
    state = interface.initial_state if interface.states else None
    in_place = lowered is not None and lowered.allows_in_place
    return Signature(
        inputs, outputs, interface.open_axes, interface.arena_bytes, state, in_place, team_size
    )


def compile_binary(
    module: ModuleOp, target: Target, team_size: int = 0, store: Store | None = None
) -> Binary:
    """Compiles a module with one entry function, which this consumes.

    A team of one thread times each step. Vector code and later stages take no team.
    """
    with without_collection(), progress.shown(), Batch(target) as batch:
        if sum(1 for _ in islice(module.walk(), _MANY_OPS)) == _MANY_OPS:
            batch.expect_much()
        readers = planned_kernels(module, target)
        updates = take_out_copies(readers[0].memory) if readers else ()
        kernels = _Objects(module, target, batch, store)
        lowered = lower_function(readers[0], kernels, team_size) if readers else None
        steps = lowered.steps if lowered else []
        entry = lowered_entry(module)
        entry.sym_name = StringAttr(PROGRAM)
        signature = _signature(Interface.of(entry), lowered, team_size if lowered else 0)
        signature = replace(signature, updates=updates)
        select_in_module(module, target)
        check_legal(module)
        *others, caller = print_units(module, target)
        for unit in others:
            batch.submit([unit])
        glue = [entry_source(signature)]
        if signature.team_size:
            # Calls of one kernel may pass it other sizes, and still share its step.
            glue += dict.fromkeys(step_source(step.linkage) for step in steps)
        calls = [caller, *(Unit(source, "the entry") for source in glue)]
        batch.submit(calls, optimizes=len(steps) < _MANY_STEPS)
        if signature.team_size:
            runtime = scheduler_source(target.triple) if team_size > 1 else clock_source()
            batch.submit([Unit(runtime, "the scheduler")])
        progress.report("assembling")
        collect_new_objects()
        objects = batch.results()
    kernels.remember(objects)
    return Binary(
        (*kernels.cached.values(), *objects),
        constants_of(module),
        signature,
        tuple(map(_describe, steps)),
    )
