"""The ops as Python functions, for `qd.build` and for recipes: `q.add(a, b)` builds `q.add`.

`to` is the result's element type, by default that of the first input. `profile` chooses the
arithmetic on quantized tensors. Each function is defined beside its op, and calls its constructor.
"""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from qdialect.builder import Scaled as Scaled
from qdialect.builder import apply as apply
from qdialect.builder import constant as constant
from qdialect.ops.activations import *
from qdialect.ops.arithmetic import *
from qdialect.ops.attention import *
from qdialect.ops.bitwise import *
from qdialect.ops.blocks import *
from qdialect.ops.casts import *
from qdialect.ops.functions import *
from qdialect.ops.indexing import *
from qdialect.ops.movement import *
from qdialect.ops.normalization import *
from qdialect.ops.pooling import *
from qdialect.ops.products import *
from qdialect.ops.quant import *
from qdialect.ops.recurrent import *
from qdialect.ops.reductions import *
from qdialect.ops.requant import *
from qdialect.ops.resizing import *
from qdialect.ops.sized import *
from qdialect.ops.sliding import *
from qdialect.ops.stochastic import *

if not TYPE_CHECKING:  # A type checker follows the imports above, but not a computed list.
    __all__ = ["Scaled", *sorted(name for name in dir() if name[0].islower())]
