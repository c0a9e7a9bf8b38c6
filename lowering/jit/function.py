"""What `qd.compile` returns."""

import time
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

from xdsl.dialects.builtin import ModuleOp

from qdialect.ir import program, signature
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo
from qdialect.lowering.jit.entry import REFUSED
from qdialect.lowering.jit.executable import Executable
from qdialect.lowering.jit.forking import ProcessLock
from qdialect.lowering.jit.loader import aligned_copy
from qdialect.lowering.jit.pickling import Source
from qdialect.lowering.jit.threads.workers import MAX_THREADS
from qdialect.lowering.jit.variants import Variants

_IMPORTED = time.time()


def _rebuild(source: Source, threads: int, cpu: str, is_cached: bool) -> "CompiledFunction":
    return CompiledFunction(source.parse(), threads, cpu, _IMPORTED if is_cached else None)


class CompiledFunction:
    """Call it with one array for each input. Several results come as a tuple.

    `out=` takes an array, or a tuple of them, for the results. It may be an input. If the program
    has state, each call goes on from the one before, and calls from several threads take turns.
    A pickle holds the program, the options and the state, and is compiled again where it is loaded.
    The disk cache is used if `since` says when this process imported qdialect.
    """

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    def __init__(
        self,
        module: ModuleOp,
        threads: int,
        cpu: str,
        since: float | None,
        *,
        is_timed: bool = False,
    ) -> None:
        is_whole = isinstance(threads, Integral) and not isinstance(threads, bool)
        if not is_whole or not 1 <= threads <= MAX_THREADS:
            raise Error(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        self._options = int(threads), cpu, since is not None
        self._variants = Variants(
            module, cpu, int(threads) if threads > 1 or is_timed else 0, since
        )
        self.inputs, self.outputs = self._variants.inputs, self._variants.outputs
        self._own_state(self._variants.initial_state)

    def _own_state(self, contents: bytes | None) -> None:
        self._state = () if contents is None else (aligned_copy(contents),)
        self._turn = ProcessLock()
        # Those of the executable that was last used, which check their arguments natively.
        self._call: Callable[..., int] = lambda inputs, out: REFUSED
        self._attempt: Callable[..., Any] = lambda inputs: None
        if self._variants.general is not None:
            self._prefer(self._variants.general)

    def _prefer(self, executable: Executable) -> None:
        self._call, self._attempt = map(self._with_state, (executable.call, executable.attempt))

    def _with_state(self, method: Callable[..., Any]) -> Callable[..., Any]:
        state, turn = self._state, self._turn

        def in_turn(*arguments: Any) -> Any:
            with turn.lock():
                return method(*arguments, *state)

        return in_turn if state else method

    @property
    def arena_bytes(self) -> int:
        """The scratch memory of one call: with `?` sizes, the most for the shapes seen so far."""
        return self._variants.arena_bytes

    def check_signature(self, reference: ModuleOp) -> None:
        """Raises unless a program of q ops takes and gives the same arrays."""
        function = program.entry_function(reference)
        theirs = signature.inputs_of(function), signature.outputs_of(function)
        for role, *sides in zip(("inputs", "outputs"), (self.inputs, self.outputs), theirs):
            own, wanted = ([(str(i.dtype), list(i.shape)) for i in infos] for infos in sides)
            if own != wanted:
                raise Error(f"the program has the {role} {own}, but its reference has {wanted}")

    def reset(self) -> None:
        """Gives the state its initial values again."""
        self.__setstate__(self._variants.initial_state)

    def clone(self) -> Self:
        """A function with the same code and weights, and a copy of the state as it is now."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._own_state(self.__getstate__())
        return other

    def __getstate__(self) -> bytes | None:
        with self._turn.lock():
            return self._state[0].tobytes() if self._state else None

    def __setstate__(self, contents: bytes | None) -> None:
        with self._turn.lock():
            for array in self._state:
                array.data[:] = contents or b""

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (Source.of(self._variants.module), *self._options), self.__getstate__()

    def __deepcopy__(self, memo: object) -> Self:
        # Without state it is like a Python function: no caller can change it.
        return self.clone() if self._state else self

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
        given = out if out is None or isinstance(out, tuple | list) else [out]
        results = self._with_state(self.executable_for(arrays).run)(self.inputs, arrays, given)
        return out if out is not None else results[0] if len(results) == 1 else tuple(results)

    def executable_for(self, inputs: Sequence[Array]) -> Executable:
        self._prefer(executable := self._variants.for_shapes(tuple(x.shape for x in inputs)))
        return executable
