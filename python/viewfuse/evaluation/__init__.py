"""Split rows, fit and score a model on a split, and compare models over splits and data sets."""

from ._answers import score
from ._compare import compare
from ._fitting import fit_on_split
from ._splits import Split, make_splits
from ._statistics import friedman_test

__all__ = ["Split", "compare", "fit_on_split", "friedman_test", "make_splits", "score"]
