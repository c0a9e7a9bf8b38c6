"""One random layer for each kind of CPU. `make sweep` runs thousands."""

import pytest
from fuzz.layers import KINDS_OF_CPU, check_layer


@pytest.mark.parametrize("seed", range(len(KINDS_OF_CPU)))
def test_layer(seed):
    assert check_layer(seed)
