"""The code of one program: for all sizes if that can be had, and otherwise for each set of
shapes.
"""

from collections import OrderedDict
from contextlib import suppress

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir import program, signature
from qdialect.ir.errors import OpenSizeError
from qdialect.ir.state import initial_states
from qdialect.ir.xdsl_fixes import outside_implicit_builder
from qdialect.lowering.interface import Interface, lowered_entry, lowered_functions, state_bytes
from qdialect.lowering.jit.cache.lookup import binary_for, stored_binary
from qdialect.lowering.jit.executable import Executable, SharedConstants
from qdialect.lowering.jit.forking import DELAYING_FORKS, ProcessLock, without_collection
from qdialect.passes.inline import entry_alone
from qdialect.passes.specialize import settle_recipes, specialize
from qdialect.sizes import SizeAnalysis

MAX_SPECIALIZATIONS = 8
"""Beyond these, the one that was used longest ago is dropped."""
_Shapes = tuple[tuple[int, ...], ...]


class Variants:
    @without_collection()
    def __init__(self, module: ModuleOp, cpu: str, team_size: int, since: float | None) -> None:
        self._options = cpu, team_size, since
        self._specialized: OrderedDict[_Shapes, Executable] = OrderedDict()
        self._constants, self._compiling = SharedConstants(), ProcessLock()
        self.general: Executable | None = None
        """The code that serves all sizes."""
        if isinstance(module, ModuleOp) and lowered_functions(module):
            program.verify(module)
            self.module = module.clone()
            interface = Interface.of(entry := lowered_entry(self.module))
            for other in lowered_functions(self.module):
                if other is not entry:
                    other.detach()
            self.inputs, self.outputs = (
                tuple(p.info for p in ports) for ports in (interface.inputs, interface.outputs)
            )
            self.initial_state = interface.initial_state if interface.states else None
            self.general = self._compile(None)
            return
        program.entry_function(module)
        # A program that is in the cache has passed all the checks, which take longer than loading.
        if (stored := stored_binary(module, *self._options)) is None:
            program.verify(module)
        self.module = entry_alone(module)
        function = program.entry_function(self.module)
        self.inputs, self.outputs = signature.inputs_of(function), signature.outputs_of(function)
        self.initial_state = state_bytes(arrays) if (arrays := initial_states(function)) else None
        if stored is not None:
            self.general = Executable(stored)
            return
        with suppress(OpenSizeError):
            if SizeAnalysis(function.body.block).obstacle is None and isinstance(cpu, str):
                self.general = self._compile(None)
        if self.general is None:
            with DELAYING_FORKS:
                from qdialect.lowering.targets import runnable_target

                runnable_target(cpu)  # A wrong name is an error now, not at the first call.

    @property
    def arena_bytes(self) -> int:
        known = [self.general] if self.general else list(self._specialized.values())
        return max((executable.arena_bytes for executable in known), default=0)

    def for_shapes(self, shapes: _Shapes) -> Executable:
        if self.general is not None:
            return self.general
        if (found := self._specialized.get(shapes)) is None:
            with self._compiling.lock():
                found = self._specialized.get(shapes) or self._compile(shapes)
                self._specialized[shapes] = found
                if len(self._specialized) > MAX_SPECIALIZATIONS:
                    self._specialized.popitem(last=False)
        with suppress(KeyError):  # Another thread may have dropped it by now.
            self._specialized.move_to_end(shapes)
        return found

    @outside_implicit_builder()
    def _compile(self, shapes: _Shapes | None) -> Executable:
        if shapes is None:
            return Executable(binary_for(self.module, *self._options))
        module = self.module.clone()
        settle_recipes(function := program.entry_function(module))
        specialize(function, shapes)
        return Executable(binary_for(module, *self._options), self._constants)
