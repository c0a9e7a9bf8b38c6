"""Each shortcut gives what xDSL's own way gives."""

import pickle

import pytest
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IntegerType,
    MemRefType,
    TensorType,
    i8,
    i32,
)

import qdialect as qd
from qdialect.ir import xdsl_shortcuts as shortcuts
from qdialect.ir.types import check_tensor_type, shape_of


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (shortcuts.tensor_type(i8, [2, DYNAMIC_INDEX]), TensorType(i8, [2, DYNAMIC_INDEX])),
        # The buffers of `i8` are shared, and other tests leave remembered results on them.
        (shortcuts.flat_memref(IntegerType(8), 5), MemRefType(i8, [5])),
        (shortcuts.integer_array([-1, 7], i32), DenseArrayBase.from_list(i32, [-1, 7])),
    ],
)
def test_an_unverified_attribute_is_the_verified_one(ours, theirs):
    assert (ours, hash(ours), str(ours), vars(ours)) == (
        theirs,
        hash(theirs),
        str(theirs),
        vars(theirs),
    )


def test_what_a_type_remembers_is_no_part_of_it():
    asked, fresh = (TensorType(qd.quantized("int8", 0.5), [3]) for _ in range(2))
    assert shape_of(asked) == (3,) and qd.tensor([3], asked.element_type) == fresh
    assert (asked, hash(asked), pickle.loads(pickle.dumps(asked))) == (fresh, hash(fresh), fresh)


@pytest.mark.parametrize("wrong", [i8, int, 3, "int8"])
def test_a_refusal_is_repeated(wrong):
    for _ in range(2):
        with pytest.raises(qd.Error, match="expected a ranked tensor"):
            check_tensor_type(wrong)
