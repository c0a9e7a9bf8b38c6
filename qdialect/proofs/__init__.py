"""Decides whether two programs give the same bits: by proof, by counterexample, or by samples."""

from qdialect.proofs.equivalence import Equivalence, equivalent

__all__ = ["Equivalence", "equivalent"]
