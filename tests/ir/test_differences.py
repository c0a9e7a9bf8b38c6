import ml_dtypes
import numpy as np
import pytest

from qdialect.ir.differences import differing, first_difference


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float64", "complex64"])
def test_zeros_differ_by_sign_and_nans_do_not(dtype):
    a = np.array([0.0, np.nan, np.nan, 1, np.inf], dtype)
    b = np.array([-0.0, -np.nan, 1, 1, np.inf], dtype)
    assert differing(a, b).tolist() == [True, False, True, False, False]


def test_the_first_difference():
    a = np.zeros((2, 3), ml_dtypes.int4)
    assert first_difference(a, a.copy()) is None
    b = np.array([[0, 0, 0], [0, -3, 2]], ml_dtypes.int4)
    assert first_difference(a, b) == ((1, 1), 0, -3, 2)
    assert first_difference(np.array(1), np.array(2)) == ((), 1, 2, 1)
