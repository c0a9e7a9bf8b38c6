"""Warns of the rare Q/DQ graphs that ONNX Runtime's optimizer treats unlike its profile."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from qdialect.builder import Tensor
from qdialect.frontends.graph import as_text
from qdialect.frontends.onnx.nodes import Operator
from qdialect.ir.errors import printable
from qdialect.ir.locations import Node

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_CARRIERS = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "MaxPool")
_LAYERS = ("Conv", "QLinearConv", "MaxPool", "AveragePool", "GlobalAveragePool")


class _Graph:
    def __init__(self, operators: Sequence[Operator], values: Mapping[str, Tensor]) -> None:
        self.operators, self.values = operators, values
        self.writers = {key: op for op in operators for key in op.writes()}
        self.readers: dict[str, list[Operator]] = defaultdict(list)
        for op in operators:
            for key in op.reads():
                self.readers[key].append(op)

    def before(self, op: Operator, skipped: Sequence[str] = (), at: int = 0) -> Operator | None:
        """The operator that gives an input, behind any of the `skipped` ones."""
        found = self.writers.get(op.inputs[at] or "") if op.inputs[at:] else None
        while found is not None and found.name in skipped:
            found = self.writers.get(found.inputs[0] or "")
        return found

    def after(self, op: Operator, skipped: Sequence[str] = ()) -> Operator | None:
        """The only user of the result, beyond any of the `skipped` operators."""
        while len(users := self.readers[op.outputs[0] or ""]) == 1:
            if (op := users[0]).name not in skipped:
                return op
        return None

    def input(self, op: Operator, at: int) -> Tensor | None:
        return self.values.get(op.inputs[at] or "") if op.inputs[at:] else None


def _is(op: Operator | None, *names: str) -> bool:
    return op is not None and op.name in names


def _old_pool(graph: _Graph, op: Operator) -> str | None:
    if op.name != "MaxPool" or op.opset >= 12:
        return None
    has_codes = [_is(graph.before(op), _DEQUANTIZE), _is(graph.after(op), _QUANTIZE)]
    reaches_codes = [
        _is(graph.before(op, _CARRIERS), _DEQUANTIZE),
        _is(graph.after(op, _CARRIERS), _QUANTIZE),
    ]
    is_open = any(reaches_codes) and not all(has_codes)
    return "moves no scale across a MaxPool before opset 12" if is_open else None


def _odd_gemm(graph: _Graph, op: Operator) -> str | None:
    if op.name != "Gemm" or not _is(graph.before(op), _DEQUANTIZE):
        return None
    if (bias := graph.input(op, 2)) is None:
        return None
    is_matrix = len(bias.shape) == 2 and not _is(graph.before(op, at=2), _DEQUANTIZE)
    is_odd = is_matrix or op.attribute("beta", "FLOAT", 1.0) != 1
    return "leaves this Gemm in float, for its beta or the shape of its bias" if is_odd else None


def _inverse_transposes(graph: _Graph, op: Operator) -> str | None:
    pair = _QUANTIZE, _DEQUANTIZE
    if op.name != "Transpose" or not _is(between := graph.before(op), _DEQUANTIZE):
        return None
    if (first := graph.before(op, pair)) is None or first.name != "Transpose" or between is None:
        return None
    rank = len(graph.values[op.outputs[0] or ""].shape)
    earlier, later = (t.attribute("perm", "INTS") or range(rank)[::-1] for t in (first, op))
    cancel = [earlier[axis] for axis in later] == list(range(rank))
    neighbours = (other for other in (graph.before(first), graph.after(op)) if other is not None)
    has_other_grid = any(n.name in pair and n.inputs[1:] != between.inputs[1:] for n in neighbours)
    return "cancels these Transposes, and may merge grids" if cancel and has_other_grid else None


def _broadcast_add(graph: _Graph, op: Operator) -> str | None:
    is_group = op.name == "Add" and _is(graph.after(op, ("Relu", "Clip")), _QUANTIZE)
    if not (is_group or op.name == "com.microsoft.QLinearAdd"):
        return None
    places = (0, 1) if is_group else (0, 3)
    shapes = [x.shape for at in places if (x := graph.input(op, at)) is not None]
    if len(set(shapes)) < 2 or max(map(len, shapes)) < 3 or any(set(s) <= {1} for s in shapes):
        return None
    if is_group and not all(_is(graph.before(op, at=at), _DEQUANTIZE) for at in places):
        return None
    skipped = _QUANTIZE, _DEQUANTIZE, "Relu", "Clip"
    neighbours = [*(graph.before(op, skipped, at) for at in places), graph.after(op, skipped)]
    is_moved = any(_is(other, *_LAYERS) for other in neighbours)
    return "may put the channels of this sum last, which changes its kernel" if is_moved else None


_FORMS: tuple[Callable[[_Graph, Operator], str | None], ...] = (
    _old_pool,
    _odd_gemm,
    _inverse_transposes,
    _broadcast_add,
)


def _twins(graph: _Graph) -> Iterator[Operator]:
    """The quantizes that equal an earlier one, but for the names of their constants."""
    seen: dict[Hashable, Sequence[str | None]] = {}
    for op in graph.operators:
        grid = [x.constant for at in (1, 2) if (x := graph.input(op, at)) is not None]
        if op.name == _QUANTIZE and all(array is not None for array in grid):
            stored = [(a.dtype, a.tobytes()) for a in map(np.asarray, grid)]
            if seen.setdefault((op.inputs[0], *stored), op.inputs) != op.inputs:
                yield op


def warn_of_rare_forms(operators: Mapping[int, Operator], values: Mapping[str, Tensor]) -> None:
    """Warns once of each form. `values` has the tensors of the converted `operators`."""
    graph, found = _Graph(list(operators.values()), values), dict[str, Node]()
    twins = {id(op) for op in _twins(graph)}
    for position, op in operators.items():
        reasons = [form(graph, op) for form in _FORMS if op.outputs[0] is not None]
        reasons += ["does not merge this quantize with its equal"] * (id(op) in twins)
        for reason in filter(None, reasons):
            found.setdefault(reason, Node(position, op.name, as_text(op.writes()[0])))
    for reason, node in found.items():
        message = f"{node}: ONNX Runtime {reason}, so it may give other bits"
        warnings.warn(printable(message), stacklevel=2)
