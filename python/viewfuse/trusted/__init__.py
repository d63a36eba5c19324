"""Trusted multi-view classification as scikit-learn estimators."""

from ._classifier import TrustedClassifier
from ._search import TrustedClassifierCV

__all__ = ["TrustedClassifier", "TrustedClassifierCV"]
