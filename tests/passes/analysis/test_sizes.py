import pytest
from xdsl.dialects import test

from qdialect import text
from qdialect.ir import program
from qdialect.ir.errors import Error
from qdialect.ir.types import shape_of, tensor
from qdialect.passes.analysis.sizes import Symbol, size_symbols
from qdialect.passes.pipeline import optimize
from qdialect.passes.specialize import specialize


def function_of(body, *shapes, optimized=False):
    module = program.build(body, *(tensor(shape, "int32") for shape in shapes))
    if optimized:
        optimize(text.language_context(), module)
    return program.entry_function(module)


@pytest.mark.parametrize("optimized", [False, True])
def test_a_size_is_a_number_or_the_first_equal_input_axis(optimized):
    shapes = [None], [None, 1], [None, None], [4]
    function = function_of(lambda a, b, c, d: (c + b, a + c, a + d), *shapes, optimized=optimized)
    symbols, rows = size_symbols(function), Symbol(1, 0)
    assert [symbols[x] for x in function.args] == [(4,), (rows, 1), (rows, 4), (4,)]
    assert [symbols[y] for y in program.returned(function)] == [(rows, 4), (rows, 4), (4,)]


def test_another_op_on_an_open_size_leaves_no_symbols():
    function = function_of(lambda x: -x, [None])
    block = function.body.block
    block.insert_op_before(test.TestOp(block.args), block.last_op)
    assert size_symbols(function) is None


def test_a_size_forced_two_ways_is_an_error():
    with pytest.raises(Error, match=r"q\.add: .* both 2 and 3"):
        size_symbols(function_of(lambda x, a, b: (x + a, x + b), [None], [2], [3]))


@pytest.mark.parametrize("optimized", [False, True])
def test_specialize_infers_every_shape(optimized):
    function = function_of(lambda a, b: -(a + b), [None, 1], [None], optimized=optimized)
    specialize(function, [(2, 1), (5,)])
    program.verify(function)
    assert [shape_of(type) for type in function.function_type.outputs] == [(2, 5)]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [([(1,), (5,)], "never broadcasts"), ([(5, 1), (5,)], "input 'a'"), ([(5,)], "takes 2")],
)
def test_specialize_refuses_shapes_and_changes_nothing(shapes, message):
    function = function_of(lambda a, b: -a + b, [None], [None])
    before = str(function)
    with pytest.raises(Error, match=message):
        specialize(function, shapes)
    assert str(function) == before
