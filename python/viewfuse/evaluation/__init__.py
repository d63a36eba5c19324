"""The papers' protocols: how rows are split, and how a model is fitted and scored on a split."""

from ._answers import score
from ._fitting import fit_on_split
from ._splits import Split, make_splits

__all__ = ["Split", "fit_on_split", "make_splits", "score"]
