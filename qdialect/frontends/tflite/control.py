"""The operators that run subgraphs. A variable that those may change is passed in and out too."""

from collections.abc import Sequence

from qdialect import control, q
from qdialect.builder import Tensor
from qdialect.frontends.tflite.constants import computed
from qdialect.frontends.tflite.nodes import Operator, Subgraph, all_present, converts
from qdialect.ir.dtypes import BOOL, I32, I64
from qdialect.ir.errors import Error
from qdialect.ir.types import quantization_of

_SIZED_BY = {"SLICE": [2], "STRIDED_SLICE": [1, 2, 3]}
"""The inputs that decide the shape of a part."""


@converts("STABLEHLO_COMPOSITE", inputs=0, optional=None)
def composite(op: Operator, *inputs: Tensor | None) -> list[Tensor]:
    """Its decomposition takes its place."""
    op.options.ignore("name", "composite_attributes", "composite_attributes_format", "version")
    return _as_outputs(op, op.model.run(op.subgraphs()[0], all_present(inputs)))


@converts("IF", inputs=1, optional=None)
def branch(op: Operator, condition: Tensor, *inputs: Tensor | None) -> list[Tensor]:
    """Both branches give the same shapes, unless the condition is a constant."""
    (then, otherwise), given = op.subgraphs(), all_present(inputs)
    if (known := _truth(condition)) is not None:
        return _as_outputs(op, op.model.run(then if known else otherwise, given))
    changing = _Changing(op)
    before = changing.values()

    def run(subgraph: Subgraph) -> list[Tensor]:
        changing.restore(before)
        return [*_as_outputs(op, op.model.run(subgraph, given)), *changing.values()]

    return changing.restore(control.cond(condition, lambda: run(then), lambda: run(otherwise)))


@converts("WHILE", inputs=0, optional=None)
def loop(op: Operator, *inputs: Tensor | None) -> list[Tensor]:
    """It is unrolled if its turns take parts of different sizes, and their count is known."""
    (test, body), carried = op.subgraphs(), all_present(inputs)
    if len(carried) != len(body.outputs) or len(test.outputs) != 1:
        raise Error("needs a condition with one output, and a body with one for each input")
    if any(inner.variables_written() for inner in test.operators):
        raise Error("a condition that changes a variable is not supported")
    if any(map(_has_computed_sizes, op.nested())):
        while goes_on := _truth(op.model.run(test, carried)[0]):
            carried = [computed(x) if _may_count(x) else x for x in op.model.run(body, carried)]
        if goes_on is not None:
            return _as_outputs(op, carried)
    return _as_outputs(op, _rolled_loop(op, test, body, carried))


def _rolled_loop(
    op: Operator, test: Subgraph, body: Subgraph, initial: list[Tensor]
) -> list[Tensor]:
    changing, variables = _Changing(op), op.model.variables
    # A handle is no value of the program, so it goes around the loop and not through it.
    places = [i for i, x in enumerate(initial) if not variables.is_handle(x)]

    def unpacked(values: Sequence[Tensor]) -> list[Tensor]:
        carried = dict(zip(places, changing.restore(values)))
        return [carried.get(i, x) for i, x in enumerate(initial)]

    def turn(*values: Tensor) -> list[Tensor]:
        results = op.model.run(body, unpacked(values))
        for old, new in zip(initial, results):
            if variables.is_handle(old) and variables.resource_of(old) != variables.resource_of(
                new
            ):
                raise Error("the handle of a variable must stay the same in every turn")
        return [
            *(q.storage_cast(results[i], initial[i].element) for i in places),
            *changing.values(),
        ]

    def goes_on(*values: Tensor) -> Tensor:
        return op.model.run(test, unpacked(values))[0]

    first = [*(initial[i] for i in places), *changing.values()]
    return unpacked(control.while_loop(goes_on, turn, *first))


class _Changing:
    """The variables that the subgraphs of an operator may write."""

    def __init__(self, op: Operator) -> None:
        self._variables = variables = op.model.variables
        # One that nothing has used so far gets its type from the file.
        for inner in op.nested():
            for key, stored in inner.variable_tensors().items():
                variables.read(key, stored)
            if inner.name == "ASSIGN_VARIABLE" and len(resources := inner.resources()) == 1:
                for stored in filter(None, inner.operands[1:2]):
                    variables.read(next(iter(resources)), stored)
        self._written = op.variables_written()
        self._names = [name for name in variables.current if name in self._written]

    def values(self) -> list[Tensor]:
        current = self._variables.current
        if sum(name in self._written for name in current) > len(self._names):
            raise Error("a variable whose handle is given to a subgraph must be set beforehand")
        return [current[name] for name in self._names]

    def restore(self, values: Sequence[Tensor]) -> list[Tensor]:
        """Sets the variables to the last of `values`, and gives the others."""
        others = len(values) - len(self._names)
        self._variables.current.update(zip(self._names, values[others:]))
        return list(values[:others])


def _truth(condition: Tensor) -> bool | None:
    """`None` if only a run can tell."""
    if condition.dtype != BOOL or set(condition.shape) - {1}:
        raise Error(f"a condition must be one bool, not {condition.value.type}")
    known = computed(condition).constant
    return None if known is None else bool(known.item())


def _may_count(x: Tensor) -> bool:
    return x.dtype in (I32, I64) and not quantization_of(x.element)


def _has_computed_sizes(op: Operator) -> bool:
    """Converters write to a list of tensors by joining the part before an index to that after."""
    bounds = [x for i, x in enumerate(op.operands) if i in _SIZED_BY.get(op.name, ())]
    return any(x and not x.is_stored for x in bounds)


def _as_outputs(op: Operator, values: Sequence[Tensor]) -> list[Tensor]:
    if len(values) != len(op.results):
        raise Error(f"has {len(op.results)} outputs, and its subgraph {len(values)}")
    pairs = zip(values, op.results)
    return [x if stored.is_handle else q.storage_cast(x, stored.element) for x, stored in pairs]
