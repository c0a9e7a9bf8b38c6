"""From primitives to a list of kernels. Importing a family of ops registers its rules."""

from qdialect.lowering.scheduling import elementwise, movement, products, reductions
from qdialect.lowering.scheduling.schedule import Schedule, Step

__all__ = ["Schedule", "Step", "elementwise", "movement", "products", "reductions"]
