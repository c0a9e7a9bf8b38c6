"""Sparse constants."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy import float32, int8, int32

import qdialect as qd
from support.data import random_codes
from support.tflite_checks import agrees
from support.tflite_writer import Operator, Tensor, options, write


def in_blocks(dense, height, width, *grid):
    """A matrix as the converter stores it: for each row of blocks, those that are not all 0."""
    rows, columns = len(dense) // height, dense.shape[1] // width
    blocks = dense.reshape(rows, height, columns, width).transpose(0, 2, 1, 3)
    is_kept = blocks.any((2, 3))
    listed = schema.DimensionMetadataT(format=schema.DimensionType.SPARSE_CSR)
    listed.arraySegmentsType = schema.SparseIndexVector.Int32Vector
    listed.arraySegments = schema.Int32VectorT([0, *is_kept.sum(1).cumsum().tolist()])
    listed.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    listed.arrayIndices = schema.Uint8VectorT(is_kept.nonzero()[1].tolist())
    blocked = {axis: size for axis, size in enumerate((height, width)) if size > 1}
    first, *inner = (schema.DimensionMetadataT(denseSize=n) for n in (rows, *blocked.values()))
    levels = [first, listed, *inner]
    sparsity = schema.SparsityParametersT(list(range(len(levels))), list(blocked), levels)
    return Tensor(dense.shape, dense.dtype, *grid, data=blocks[is_kept], sparsity=sparsity)


def pruned(dtype, height, width):
    is_kept = np.random.default_rng(0).random((8 // height, 32 // width)) < 0.5
    return (
        random_codes(0, int8, (8, 32)) // 2 * np.kron(is_kept, np.ones((height, width)))
    ).astype(dtype)


def densified(weights):
    dense, x, y = (Tensor(weights.shape, float32) for _ in range(3))
    return write(
        [Operator("DENSIFY", [weights], [dense]), Operator("ADD", [x, dense], [y], options("Add"))]
    )


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (4, 1), (2, 8)])
def test_densify(model_file, block):
    model = densified(in_blocks(pruned(float32, *block), *block))
    agrees(model_file(model), [[np.ones((8, 32), float32)]], least_decibels=np.inf)


@pytest.mark.parametrize(("dtype", "width"), [(float32, 1), (float32, 4), (int8, 16)])
def test_sparse_weights_of_a_layer(model_file, dtype, width):
    x, w, y = ((), (), ()) if dtype == float32 else ((0.5, 3), (0.25,), (16, -5))
    bias = Tensor([8], float32 if dtype == float32 else int32, *(x and [0.125]), data=range(8))
    inputs = [Tensor([99, 32], dtype, *x), in_blocks(pruned(dtype, 1, width), 1, width, *w), bias]
    op = Operator(
        "FULLY_CONNECTED", inputs, [Tensor([99, 8], dtype, *y)], options("FullyConnected")
    )
    agrees(model_file(write([op])), [[random_codes(1, int8, (99, 32)).astype(dtype)]])


FAULTS = [
    lambda s: s.dimMetadata[1].arrayIndices.values.__setitem__(0, 8),
    lambda s: s.dimMetadata[1].arraySegments.values.__setitem__(1, 99),
    lambda s: s.dimMetadata[1].arraySegments.values.pop(),
    lambda s: setattr(s.dimMetadata[2], "denseSize", 0),
    lambda s: setattr(s.dimMetadata[0], "denseSize", 2**30),
    lambda s: s.traversalOrder.append(7),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_malformed_sparsity(model_file, fault):
    weights = in_blocks(pruned(float32, 1, 4), 1, 4)
    fault(weights.sparsity)
    with pytest.raises(qd.Error, match="its sparsity does not fit its shape"):
        qd.load(model_file(densified(weights)))
