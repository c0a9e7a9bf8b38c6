"""More steps for random programs. Each module here has `step(generator, x)`, which adds an op."""

import pkgutil
from importlib import import_module

STEPS = [import_module(f"{__name__}.{found.name}").step for found in pkgutil.iter_modules(__path__)]
