"""What a compiled program returns."""

from qdialect.ops.casts import BAD_SCALE
from qdialect.ops.indexing import BAD_INDEX

SCALE_IS_BAD = 1
INDEX_IS_BAD = 2
MESSAGES = {SCALE_IS_BAD: BAD_SCALE, INDEX_IS_BAD: BAD_INDEX}
"""For each status but 0, which is success."""
