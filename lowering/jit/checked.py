"""A compiled function that checks each call against the q program that it should equal."""

from typing import Any

from xdsl.dialects.builtin import ModuleOp

from qdialect.evaluator import evaluate_all
from qdialect.ir.differences import first_difference
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.lowering.jit.function import CompiledFunction


class CheckedFunction(CompiledFunction):
    def __init__(self, reference: ModuleOp, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.check_signature(reference)
        self._reference = reference.clone()
        self._reference_state: list[Array] = []

    def reset(self) -> None:
        super().reset()
        self._reference_state = []

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        # The reference runs first, since `out` may be an input. A clone may share the old list.
        state = self._reference_state.copy()
        expected = evaluate_all(self._reference, inputs, state=state)
        returned = super().__call__(*inputs, out=out)
        self._reference_state = state
        results = returned if isinstance(returned, tuple | list) else [returned]
        for info, result, wanted in zip(self.outputs, results, expected):
            if found := first_difference(result, wanted):
                raise Error(
                    f"{found.elements} of the {result.size} elements of {info.name!r} differ; at "
                    f"{list(found.place)} compiled code gives {found.ours}, its reference "
                    f"{found.theirs}"
                )
        return returned

    def __reduce__(self) -> tuple[Any, ...]:
        raise Error("a function with a reference cannot be pickled; compile it without one")
