"""Microbenchmarks that need no checkout and no data. `viewfuse bench` prints what `run` returns."""

from ._case import Case
from ._suite import cases, measure, run

__all__ = ["Case", "cases", "measure", "run"]
