"""The flash and the RAM that an object takes on a microcontroller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent
from qdialect.lowering.aot.object_files import flash_bytes, runtime_symbols
from qdialect.lowering.interface import Interface
from qdialect.lowering.qk.views import volume


@dataclass(frozen=True)
class Footprint:
    """In bytes. Several functions have an arena each, and share the stack."""

    code: int
    constants: int
    stack: int
    """On the deepest path of calls."""
    arena: Extent
    state: int
    ports: Extent
    """The inputs and outputs, unless they lie in the arena."""
    calls_runtime: bool
    """Whether functions of the C compiler's runtime take more flash and stack."""

    @staticmethod
    def of(
        code: bytes, module: ModuleOp, frames: Mapping[str, int], interfaces: Sequence[Interface]
    ) -> "Footprint":
        """From an object, its module in the llvm dialect, and the frame of each function."""
        outside_arena = [interface for interface in interfaces if not interface.port_offsets]
        apart = [port for each in outside_arena for port in (*each.inputs, *each.outputs)]
        return Footprint(
            *flash_bytes(code),
            stack=_deepest_stack(module, frames),
            arena=sum(interface.arena_bytes for interface in interfaces),
            state=sum(len(interface.initial_state) for interface in interfaces),
            ports=sum(volume(port.shape) * port.dtype.itemsize for port in apart),
            calls_runtime=bool(runtime_symbols(code)),
        )

    @property
    def flash(self) -> int:
        return self.code + self.constants

    @property
    def ram(self) -> Extent:
        return self.arena + self.state + self.stack + self.ports

    def __str__(self) -> str:
        def amount(size: Extent) -> str:
            return f"{size:,}" if isinstance(size, int) else str(size)

        def line(name: str, total: Extent, parts: Mapping[str, Extent]) -> str:
            listed = ", ".join(f"{part} {amount(size)}" for part, size in parts.items() if size)
            return f"{name}: {amount(total)} bytes" + (f" ({listed})" if listed else "")

        in_ram = {"arena": self.arena, "state": self.state, "stack": self.stack}
        lines = [
            line("flash", self.flash, {"code": self.code, "constants": self.constants}),
            line("RAM", self.ram, in_ram | {"inputs and outputs": self.ports}),
        ]
        if self.calls_runtime:
            lines.append("The C compiler's runtime adds flash and stack of its own.")
        return "\n".join(lines)

    def check(self, budgets: Mapping[str, int]) -> None:
        """Raises if `flash`, `RAM` or `stack` is over its budget."""
        used = {"flash": self.flash, "RAM": self.ram, "stack": self.stack}
        for name, budget in budgets.items():
            if not isinstance(size := used[name], int):
                raise Error(f"the {name} depends on open sizes; give --shape to check its budget")
            if size > budget:
                problem = f"needs {size:,} bytes of {name}, {size - budget:,} over its budget"
                raise Error(problem + self._advice(name))

    def _advice(self, name: str) -> str:
        if name == "RAM" and self.ports:
            return f"; --io-in-arena saves up to {self.ports:,}"
        if name == "flash":
            return f"; {self.code:,} are code, which --optimize size makes smaller"
        return ""


def _deepest_stack(module: ModuleOp, frames: Mapping[str, int]) -> int:
    callees = {
        function.sym_name.data: {
            op.callee.root_reference.data
            for op in function.walk()
            if isinstance(op, llvm.CallOp) and op.callee is not None
        }
        for function in module.ops
        if isinstance(function, llvm.FuncOp)
    }

    def depth(name: str, callers: frozenset[str]) -> int:
        if name in callers:
            raise Error(f"{name} calls itself, so its stack has no bound")
        below = (depth(callee, callers | {name}) for callee in callees.get(name, ()))
        return frames.get(name, 0) + max(below, default=0)

    return max((depth(name, frozenset()) for name in callees), default=0)
