"""Recurrent layers. The products with the inputs of all steps are taken at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.graph import as_text
from qdialect.frontends.onnx import activations, dynamic, open_sizes
from qdialect.frontends.onnx.axes import axis_moved, check_rank, filled_up, in_float32, with_ones
from qdialect.frontends.onnx.control import in_time_order, repeated
from qdialect.frontends.onnx.folding import worked_out
from qdialect.frontends.onnx.indexing import taken
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.ir.dtypes import I64
from qdialect.ir.errors import Error

Function = Callable[[Tensor], Tensor]

_FUNCTIONS: dict[str, tuple[Callable[..., Tensor], Sequence[float]]] = {
    "relu": (q.relu, ()),
    "tanh": (q.tanh, ()),
    "sigmoid": (q.sigmoid, ()),
    "softsign": (activations.softsign, ()),
    "softplus": (activations.softplus, ()),
    "leakyrelu": (lambda alpha, x: q.leaky_relu(x, alpha), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: q.select(x > alpha, x, 0), (1.0,)),
    "elu": (lambda alpha, x: q.elu(x, alpha), (1.0,)),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda alpha, beta, x: alpha * q.tanh(beta * x), (1.0, 1.0)),
    "hardsigmoid": (lambda alpha, beta, x: q.clamp(alpha * x + beta, 0, 1), (0.2, 0.5)),
}
"""Each with the defaults of its alpha and its beta, if it has those."""


@dataclass(frozen=True)
class _Weights:
    """Of the shape [directions, gates * size, inputs]. With scales, they are codes."""

    op: Operator
    values: Tensor
    scales: Tensor | None = None
    zero_points: Tensor | None = None

    def times(self, side: int, x: Tensor, bias: Tensor, rows: slice = slice(None)) -> Tensor:
        """The product of `x` with some rows of one direction, plus their bias."""
        values, bias = (worked_out(y[rows]) for y in (_of_direction(side, self.values), bias))
        if self.scales is None:
            return q.fully_connected(x, values, bias)
        zero_points = None if self.zero_points is None else _of_direction(side, self.zero_points)
        factor = dynamic.Factor(
            axis_moved(values, 0, 1), _of_direction(side, self.scales), zero_points
        )
        return dynamic.product(self.op, dynamic.quantized(self.op, x), factor, bias)


@dataclass(frozen=True)
class _Cell:
    """The parts of one direction that each step needs."""

    op: Operator
    size: int
    product: Callable[..., Tensor]
    bias: Tensor
    functions: Sequence[Function]
    peepholes: Tensor | None

    def recurrent(self, hidden: Tensor, first: int, count: int) -> Tensor:
        """The product of `hidden` with the weights of some gates, plus their bias."""
        return self.product(
            hidden, self.bias, slice(first * self.size, (first + count) * self.size)
        )

    def activated(self, number: int, x: Tensor) -> Tensor:
        limit = self.op.attribute("clip", "FLOAT")
        return self.functions[number](x if limit is None else q.clamp(x, -limit, limit))


def _gates(x: Tensor, count: int) -> list[Tensor]:
    axis = len(x.shape) - 1
    size = open_sizes.static_size(x, axis) // count
    return [worked_out(layers.part_along(x, axis, i * size, (i + 1) * size)) for i in range(count)]


def _plain_step(cell: _Cell, given: Tensor, hidden: Tensor) -> Sequence[Tensor]:
    return [cell.activated(0, given + cell.recurrent(hidden, 0, 1))]


def _gru_step(cell: _Cell, given: Tensor, hidden: Tensor) -> Sequence[Tensor]:
    *switches, candidate = _gates(given, 3)
    update, reset = (
        cell.activated(0, a + b) for a, b in zip(switches, _gates(cell.recurrent(hidden, 0, 2), 2))
    )
    if cell.op.attribute("linear_before_reset", "INT"):
        candidate += reset * cell.recurrent(hidden, 2, 1)
    else:
        candidate += cell.recurrent(reset * hidden, 2, 1)
    return [(1 - update) * cell.activated(1, candidate) + update * hidden]


def _lstm_step(cell: _Cell, given: Tensor, hidden: Tensor, memory: Tensor) -> Sequence[Tensor]:
    *sums, candidate = _gates(given + cell.recurrent(hidden, 0, 4), 4)

    def gate(number: int, memory: Tensor) -> Tensor:
        if cell.peepholes is None:
            return cell.activated(0, sums[number])
        return cell.activated(0, sums[number] + _gates(cell.peepholes, 3)[number] * memory)

    admit = gate(0, memory)
    keep = 1 - admit if cell.op.attribute("input_forget", "INT") else gate(2, memory)
    memory = keep * memory + admit * cell.activated(1, candidate)
    return [gate(1, memory) * cell.functions[2](memory), memory]


_KINDS: dict[str, tuple[Callable[..., Sequence[Tensor]], int, list[str]]] = {
    "RNN": (_plain_step, 1, ["Tanh"]),
    "GRU": (_gru_step, 3, ["Sigmoid", "Tanh"]),
    "LSTM": (_lstm_step, 4, ["Sigmoid", "Tanh", "Tanh"]),
}
"""The step, the number of gates, and the default functions."""


def _functions(op: Operator, defaults: Sequence[str]) -> Iterator[Function]:
    stated = [iter(op.attribute(f"activation_{name}", "FLOATS", [])) for name in ("alpha", "beta")]
    if len(names := op.attribute("activations", "STRINGS", defaults)) < len(defaults):
        raise Error(f"needs {len(defaults)} activations")
    for name in map(as_text, names):
        if name.lower() not in _FUNCTIONS:
            raise Error(f"there is no activation {name}")
        function, parameters = _FUNCTIONS[name.lower()]
        yield partial(function, *map(next, stated, parameters))


@converts("LSTM", inputs=3, optional=5)
@converts("GRU", "RNN", inputs=3, optional=3)
@in_float32
def recurrent(op: Operator, x: Tensor, w: Tensor, r: Tensor, *rest: Tensor | None) -> list[Tensor]:
    return _layer(op, op.name, x, _Weights(op, w), _Weights(op, r), rest)


@converts("com.microsoft.DynamicQuantizeLSTM", inputs=3, optional=9)
def quantized_lstm(op: Operator, x: Tensor, *inputs: Tensor) -> list[Tensor]:
    """The whole input gets one scale, and the hidden state a new one at each step."""
    weights, grids = [], filled_up(inputs[7:], 4)
    for codes, (scales, zero_points) in zip(inputs, (grids[:2], grids[2:])):
        if scales is None or zero_points is None:
            raise Error("needs the scales and the zero points of its weights")
        for each, ranks in ((codes, [3]), (scales, [1, 2]), (zero_points, [1, 2])):
            check_rank(each, "weights and their scales", *ranks)
        weights.append(_Weights(op, axis_moved(codes, 1, 2), scales, zero_points))
    return _layer(op, "LSTM", x, weights[0], weights[1], inputs[2:7])


def _layer(
    op: Operator, kind: str, x: Tensor, w: _Weights, r: _Weights, rest: Sequence[Tensor | None]
) -> list[Tensor]:
    bias, lengths, hidden, memory, peepholes = filled_up(rest, 5)
    step, gates, defaults = _KINDS[kind]
    direction = op.choice("direction", "forward", "reverse", "bidirectional")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    functions = list(_functions(op, defaults * len(backwards)))
    states = [hidden, memory] if kind == "LSTM" else [hidden]
    for each in (x, w.values, r.values, *states):
        check_rank(each, "input, weights and states", 3)
    if op.attribute("hidden_size", "INT", size := open_sizes.static_size(r.values, 2)) != size:
        raise Error(f"hidden_size must be {size}, like the weights")
    rows = gates * size
    for given, shape in ((r.values, (rows, size)), (bias, (2 * rows,)), (peepholes, (3 * size,))):
        if given is not None and given.shape != (len(backwards), *shape):
            raise Error(f"needs weights of shape {[len(backwards), *shape]}, not {given.shape}")
    check_rank(lengths, "lengths", 1)
    if is_batch_first := op.attribute("layout", "INT"):
        x, states = axis_moved(x, 0, 1), [s if s is None else axis_moved(s, 0, 1) for s in states]

    # The loop's types must not change, so a batch size that any input states holds for all.
    stated = [s.shape[1] for s in (x, *states) if s is not None and s.shape[1] is not None]
    batch = stated[0] if stated else open_sizes.size_of(x, 1)
    x, zero = open_sizes.with_axes(x, 1, 1, batch), q.constant(0, x.dtype)
    if bias is None:
        bias = open_sizes.broadcast(zero, [len(backwards), 2 * rows])
    sizes = [len(backwards), batch, size]
    first = [
        open_sizes.broadcast(zero, sizes) if s is None else open_sizes.reshaped(s, sizes)
        for s in states
    ]

    results = []
    for side, is_reversed in enumerate(backwards):
        own = partial(_of_direction, side)
        input_bias, own_bias = _gates(own(bias), 2)
        own_functions = functions[side * len(defaults) :]
        own_peepholes = None if peepholes is None else own(peepholes)
        cell = _Cell(op, size, partial(r.times, side), own_bias, own_functions, own_peepholes)
        given = w.times(side, x, input_bias)
        results.append(
            _run(partial(step, cell), given, list(map(own, first)), lengths, is_reversed)
        )
    *last, outputs = zip(*results)
    joined = [_stacked(outputs, 1), *(_stacked(each, 0) for each in last)]
    if is_batch_first:
        return [axis_moved(y, -2, 0) for y in joined]
    return joined


def _of_direction(side: int, x: Tensor) -> Tensor:
    return worked_out(taken(x, q.constant(side, I64), 0))


def _stacked(parts: Sequence[Tensor], axis: int) -> Tensor:
    first, *others = (with_ones(part, axis) for part in parts)
    return q.concatenate([first, *others], axis) if others else first


def _run(
    step: Callable[..., Sequence[Tensor]],
    given: Tensor,
    states: Sequence[Tensor],
    lengths: Tensor | None,
    is_reversed: bool,
) -> list[Tensor]:
    """The last states, then the hidden state of every step. Beyond a length, that is zeros."""
    count = open_sizes.size_of(given, 0)

    def turn(number: Tensor, *old: Tensor) -> Sequence[Tensor]:
        time = open_sizes.value_of(count - 1) - number if is_reversed else number
        new = step(taken(given, time, 0), *old)
        if lengths is None:
            return [*new, new[0]]
        is_due = time < open_sizes.reshaped(lengths.to(I64), [open_sizes.size_of(given, 1), 1])
        return [*map(partial(q.select, is_due), new, old), q.select(is_due, new[0], 0)]

    *last, outputs = repeated(count, turn, states, [(open_sizes.sizes_of(states[0]), given.dtype)])
    return [*last, in_time_order(outputs, is_reversed)]
