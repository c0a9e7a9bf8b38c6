"""What a compiled program returns."""

from qdialect.ops.casts import BAD_SCALE

SCALE_IS_BAD = 1
MESSAGES = {SCALE_IS_BAD: BAD_SCALE}
"""For each status but 0, which is success."""
