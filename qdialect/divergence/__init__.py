"""Finds and explains where two profiles, or a profile and recorded tensors, part ways."""

from qdialect.divergence.compare import agrees, diff
from qdialect.divergence.report import Divergence, Report, Rounding, Row, Tally

__all__ = ["Divergence", "Report", "Rounding", "Row", "Tally", "agrees", "diff"]
