"""What `qd.compile` returns."""

import time
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir import program, signature
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo
from qdialect.ir.xdsl_fixes import outside_implicit_builder
from qdialect.lowering.jit.cache.lookup import binary_for
from qdialect.lowering.jit.entry import REFUSED
from qdialect.lowering.jit.executable import Executable
from qdialect.lowering.jit.forking import ProcessLock
from qdialect.lowering.jit.pickling import Source
from qdialect.lowering.jit.threads.workers import MOST_THREADS
from qdialect.passes.analysis.sizes import size_symbols
from qdialect.passes.specialize import settle_recipes, specialize

_Shapes = tuple[tuple[int, ...], ...]

_IMPORTED = time.time()


def compile(
    module: ModuleOp, *, threads: int = 1, cpu: str = "host", since: float | None = None
) -> "CompiledFunction":
    """Native code for the program, which is left as it was.

    The disk cache is used if `since` says when this process imported qdialect.
    """
    return CompiledFunction(module, threads, cpu, since)


def _rebuild(source: Source, threads: int, cpu: str, is_cached: bool) -> "CompiledFunction":
    return CompiledFunction(source.parse(), threads, cpu, _IMPORTED if is_cached else None)


class CompiledFunction:
    """Call it with one array for each input. Several results come as a tuple.

    `out=` takes an array, or a tuple of them, for the results. It may be an input.
    A pickle holds the program and the options, and is compiled again where it is loaded.
    """

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    def __init__(self, module: ModuleOp, threads: int, cpu: str, since: float | None) -> None:
        is_whole = isinstance(threads, Integral) and not isinstance(threads, bool)
        if not is_whole or not 1 <= threads <= MOST_THREADS:
            raise Error(f"threads must be a whole number from 1 to {MOST_THREADS}, not {threads!r}")
        function = program.entry_function(module)
        program.verify(module)
        self._function, self._cpu, self._since = function.clone(), cpu, since
        self.inputs, self.outputs = signature.inputs_of(function), signature.outputs_of(function)
        self._threads = int(threads)
        self._executables: dict[_Shapes | None, Executable] = {}
        self._compiling = ProcessLock()
        # Those of the executable that was last used, which check their arguments natively.
        self._call: Callable[..., int] = lambda inputs, out: REFUSED
        self._attempt: Callable[[tuple[Any, ...]], Any] = lambda inputs: None
        # Only element-wise code serves all sizes; the rest waits for the shapes of a call.
        self._serves_all_sizes = size_symbols(function) is not None
        if not self._serves_all_sizes or not isinstance(cpu, str):
            # Otherwise the compiler checks the name below, or did when it filled the cache.
            from qdialect.lowering.targets import runnable_target

            runnable_target(cpu)
        if self._serves_all_sizes:
            self._executable(None)

    @property
    def arena_bytes(self) -> int:
        """The scratch memory of one call: with `?` sizes, the most for the shapes seen so far."""
        return max((e.interface.arena_bytes for e in list(self._executables.values())), default=0)

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._threads, self._cpu, self._since is not None
        return _rebuild, (Source.of(self._function), *options)

    def __deepcopy__(self, memo: object) -> "CompiledFunction":
        # Like a Python function: no caller can change it, and threads may share it.
        return self

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        try:
            if out is not None:
                if not self._call(inputs, out):
                    return out
            elif (results := self._attempt(inputs)) is not None:
                return results
            return self._call_with_checks(inputs, out)
        except MemoryError as error:
            raise Error(f"not enough memory: {error}") from None

    def _call_with_checks(self, inputs: Sequence[Any], out: Any) -> Any:
        arrays = signature.checked_inputs(self.inputs, inputs)
        shapes = None if self._serves_all_sizes else tuple(array.shape for array in arrays)
        given = out if out is None or isinstance(out, tuple | list) else [out]
        results = self._executable(shapes).run(self.inputs, arrays, given)
        return out if out is not None else results[0] if len(results) == 1 else tuple(results)

    @outside_implicit_builder()
    def _executable(self, shapes: _Shapes | None) -> Executable:
        if shapes not in self._executables:
            with self._compiling.held():
                if shapes not in self._executables:
                    function = self._function.clone()
                    if shapes is not None:
                        settle_recipes(function)
                        specialize(function, shapes)
                    binary = binary_for(function, self._cpu, self._threads, self._since)
                    self._executables[shapes] = Executable(binary)
        executable = self._executables[shapes]
        self._call, self._attempt = executable.call, executable.attempt
        return executable
