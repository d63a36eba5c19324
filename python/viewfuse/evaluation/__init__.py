"""Scores with intervals, the worth of each view, and comparisons of models on shared splits."""

from ._answers import score
from ._compare import compare
from ._fitting import fit_on_split
from ._splits import Split, make_splits
from ._statistics import friedman_test
from ._subjects import find_groups
from ._table import score_table
from ._worth import view_worth

__all__ = [
    "Split",
    "compare",
    "find_groups",
    "fit_on_split",
    "friedman_test",
    "make_splits",
    "score",
    "score_table",
    "view_worth",
]
