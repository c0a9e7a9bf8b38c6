"""A compile pauses Python's collector, and must not keep it from its work."""

import gc
import weakref

import qdialect as qd


def test_old_garbage_is_collected_in_a_run_of_compiles():
    class Cycle:
        pass

    module = qd.build(lambda x: x + 1, qd.tensor([4], "int32"))
    qd.compile(module, cache=False)
    gc.collect()
    garbage = Cycle()
    garbage.itself = garbage
    gc.collect(0)
    alive = weakref.ref(garbage)
    del garbage
    for _ in range(gc.get_threshold()[1] + 2):
        qd.compile(module, cache=False)
    assert alive() is None
