"""Each kernel as plain loops over single elements, with named values, for people to read."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import f32

from qdialect.ir.extents import Extent
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.accumulators import Registers
from qdialect.lowering.kernels.contraction import Contraction
from qdialect.lowering.kernels.elementwise import Body
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.kernels.reduction import Reducer
from qdialect.lowering.qk.views import View, merge_axes
from qdialect.lowering.vector.emitter import Index, Value
from qdialect.lowering.vector.floats import Floats
from qdialect.lowering.vector.integers import Integers
from qdialect.lowering.vector.lanes import Lanes, from_memory
from qdialect.ops.summation import row_axes

_Visit = Callable[[list[Index], Sequence[Value]], Sequence[Value]]


def _loops(
    kernel: Kernel,
    sizes: Sequence[Extent],
    names: Sequence[str],
    carried: Sequence[Value],
    visit: _Visit,
) -> Sequence[Value]:
    """A nest of loops, in which `visit(indices, carried)` gives the next values to carry."""
    if not sizes:
        return visit([], carried)

    def turn(index: Index, values: Sequence[Value]) -> Sequence[Value]:
        if isinstance(index, Value):
            index.named(names[0])
        for value in values:
            value.named("sum")
        return _loops(kernel, sizes[1:], names[1:], values, lambda i, v: visit([index, *i], v))

    return kernel.fold(0, kernel.extent(sizes[0]), 1, carried, turn)


def _each(
    kernel: Kernel,
    sizes: Sequence[Extent],
    names: Sequence[str],
    body: Callable[[list[Index]], object],
) -> None:
    def visit(position: list[Index], _: Sequence[Value]) -> Sequence[Value]:
        body(position)
        return ()

    _loops(kernel, sizes, names, (), visit)


def _raw(kernel: Kernel, view: View, at: Index, name: str) -> Value:
    kernel.parameter(view.buffer).named(f"{name}_buffer")
    return kernel.load_raw(view, at, 0).named(name)


def _load(kernel: Kernel, view: View, position: Sequence[Index], name: str) -> Lanes:
    raw = _raw(kernel, view, kernel.offset(view, position), name)
    return from_memory(raw, view.dtype, view.buffer.known)


def _store(kernel: Kernel, view: View, position: Sequence[Index], result: Lanes) -> None:
    kernel.parameter(view.buffer).named("output_buffer")
    kernel.store(view, kernel.offset(view, position), result)


def emit_map(kernel: Kernel, inputs: Sequence[View], outputs: Sequence[View], body: Body) -> None:
    views = merge_axes([view.broadcast(outputs[0].shape) for view in (*inputs, *outputs)])

    def element(position: list[Index]) -> None:
        arguments = [_load(kernel, view, position, "input") for view in views[: len(inputs)]]
        for view, result in zip(views[len(inputs) :], body(kernel, arguments, 0)):
            _store(kernel, view, position, result)

    _each(kernel, views[0].shape, ["i"] * views[0].rank, element)


def emit_reduction(
    kernel: Kernel,
    source: View,
    axes: Sequence[int],
    result: View,
    reducer: Reducer,
    partial_sums: int | None,
) -> None:
    last = row_axes(axes, source.rank)
    width = (partial_sums or 1) if last else 1
    [row] = merge_axes([source.pick(last)]) if width > 1 else [source.pick(last)]
    rows = source.pick([axis for axis in sorted(axes) if axis not in last])

    def one_result(position: list[Index]) -> None:
        def add_row(outer: list[Index], totals: Sequence[Value]) -> Sequence[Value]:
            def add_term(inner: list[Index], sums: Sequence[Value]) -> Sequence[Value]:
                steps = zip([*outer, *inner], (*rows.strides, *row.strides))
                at = kernel.offset(source, position) + sum(i * kernel.extent(s) for i, s in steps)
                term = reducer.admit(from_memory(_raw(kernel, source, at, "term"), source.dtype))
                if width == 1:
                    return [reducer.combine(sums[0], term)]
                # Term `j` goes to the partial sum `j % width`.
                turn = kernel.index(inner[0] % width)
                return [
                    turn.compare("eq", number).select(reducer.combine(partial, term), partial)
                    for number, partial in enumerate(sums)
                ]

            return _loops(kernel, row.shape, ["j"] * row.rank, totals, add_term)

        starts = [reducer.start(kernel, 0)] * width
        sums = _loops(kernel, rows.shape, ["k"] * rows.rank, starts, add_row)
        while half := len(sums) // 2:
            sums = [reducer.combine(a, reducer.held(b)) for a, b in zip(sums[:half], sums[half:])]
        _store(kernel, result, position, reducer.finish(sums[0], result.dtype))

    _each(kernel, result.shape, ["i"] * result.rank, one_result)


def emit_contraction(kernel: Kernel, problem: Contraction) -> None:
    dot, taps, rank = problem.dot, problem.taps, problem.batch_rank
    weights = problem.weights.broadcast([*problem.batches, problem.channels, *taps.shape])
    bits = 8 * dot.sum.itemsize

    def widened(view: View, at: Index, name: str, bits: int = bits) -> Value:
        x = from_memory(_raw(kernel, view, at, name), view.dtype)
        return x.vector.convert("extf", dot.element) if isinstance(x, Floats) else x.at(bits)

    def one_result(position: list[Index]) -> None:
        def product_at(tap: list[Index], bits: int) -> Value:
            step = sum(i * kernel.extent(stride) for i, stride in zip(tap, taps.strides))
            x = widened(problem.x, kernel.offset(problem.x, position) + step, "x", bits)
            w_at = kernel.offset(weights, [*position[:rank], position[-1], *tap])
            weight = widened(weights, w_at, "weight", bits)
            weight = weight + problem.weight_offset if problem.weight_offset else weight
            return (x * weight).named("product")

        def add_product(tap: list[Index], sums: Sequence[Value]) -> Sequence[Value]:
            return [(sums[0] + product_at(tap, bits)).named("sum")]

        def with_bias(total: Value) -> Value:
            if problem.bias is None:
                return total
            return total + widened(problem.bias, kernel.offset(problem.bias, position), "bias")

        zero = kernel.constant(0, dot.element)
        if problem.accumulator is None:
            [total] = _loops(kernel, taps.shape, ["tap"] * taps.rank, [zero], add_product)
            total = with_bias(total)
        else:
            registers = Registers(problem)
            [total] = registers.sums(
                kernel,
                [with_bias(zero)],
                lambda i: [product_at(kernel.unflatten(i, taps.shape), registers.bits)],
            )
        if total.named("sum").is_float:
            sums: Lanes = Floats.computed(total.convert("truncf", f32))
        else:
            sums = Integers.of(total, problem.sums or Interval.of_dtype(problem.result))
        extras = [_load(kernel, view, position, "parameter") for view in problem.extras]
        for view, result in zip(problem.outputs, problem.epilogue(kernel, [sums, *extras], 0)):
            _store(kernel, view, position, result)

    names = [*["batch"] * rank, *["pixel"] * len(problem.pixels), "channel"]
    _each(kernel, problem.x.shape, names, one_result)
