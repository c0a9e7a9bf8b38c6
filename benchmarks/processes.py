"""Measuring memory, in a process that has done nothing else."""

import functools
import gc
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import Skipped

STATUS = Path("/proc/self/status")

if not STATUS.exists():
    raise Skipped("it reads the use of memory from Linux's /proc")


def memory(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", STATUS.read_text())[1])


def resident_bytes():
    gc.collect()
    return memory("VmRSS")


@functools.cache
def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
