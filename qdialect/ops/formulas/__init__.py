"""Functions that the formulas of several ops share, written in primitives."""
