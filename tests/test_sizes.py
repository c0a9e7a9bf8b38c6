import pytest
from xdsl.dialects import test

from qdialect import q
from qdialect.ir import program
from qdialect.ir.errors import Error, OpenSizeError
from qdialect.ir.extents import symbol
from qdialect.ir.types import shape_of, tensor
from qdialect.passes.specialize import specialize
from qdialect.sizes import infer_sizes
from support.backends import optimize


def function_of(body, *shapes, optimized=False):
    module = program.build(body, *(tensor(shape, "int32") for shape in shapes))
    if optimized:
        optimize(module)
    return program.entry_function(module)


@pytest.mark.parametrize("optimized", [False, True])
def test_a_size_is_a_number_or_the_first_equal_input_axis(optimized):
    shapes = [None], [None, 1], [None, None], [4]
    function = function_of(lambda a, b, c, d: (c + b, a + c, a + d), *shapes, optimized=optimized)
    sizes, rows = infer_sizes(function), symbol("s1")
    assert [sizes[x] for x in function.args] == [(4,), (rows, 1), (rows, 4), (4,)]
    assert [sizes[y] for y in program.returned(function)] == [(rows, 4), (rows, 4), (4,)]


def test_a_size_may_be_a_formula_in_others():
    def body(past, new, mask):
        return q.reshape(q.concatenate([past, new], 0) + mask, [None, 2])

    function = function_of(body, [None, 6], [None, 6], [None, 1])
    sizes, total = infer_sizes(function), symbol("s0") + symbol("s1")
    assert sizes[function.args[2]] == (total, 1)
    assert sizes[program.returned(function)[0]] == (3 * total, 2)


@pytest.mark.parametrize("body", [lambda x: q.reshape(x, [None, 2]), lambda x: x[1:]])
def test_a_size_that_is_no_polynomial_has_to_be_fixed(body):
    with pytest.raises(OpenSizeError):
        infer_sizes(function_of(body, [None]))


def test_an_unknown_op_needs_fixed_sizes():
    function = function_of(lambda x: -x, [None])
    block = function.body.block
    block.insert_op_before(test.TestOp(block.args), block.last_op)
    with pytest.raises(OpenSizeError, match=r"test\.op"):
        infer_sizes(function)


def test_a_size_forced_two_ways_is_an_error():
    with pytest.raises(Error, match=r"q\.add: .* both 2 and 3"):
        infer_sizes(function_of(lambda x, a, b: (x + a, x + b), [None], [2], [3]))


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
