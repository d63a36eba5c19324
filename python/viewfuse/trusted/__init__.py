"""Trusted multi-view classification as scikit-learn estimators."""

from ._classifier import TrustedClassifier
from ._multilabel import TrustedMultiLabelClassifier
from ._search import TrustedClassifierCV

__all__ = ["TrustedClassifier", "TrustedClassifierCV", "TrustedMultiLabelClassifier"]
