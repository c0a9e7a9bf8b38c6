"""A few random chains of layers for each core. `make sweep` runs 200."""

import pytest
from fuzz.microcontrollers import CPUS, check_chain


@pytest.mark.sampled(6)
@pytest.mark.filterwarnings("ignore:.*C compiler's runtime")
@pytest.mark.parametrize("turn", range(3))
@pytest.mark.parametrize("cpu", CPUS)
def test_chain(cpu, turn):
    check_chain(3 * CPUS.index(cpu) + turn, cpu)
