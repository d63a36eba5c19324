"""Multi-view multi-label classification by common-individual semantic fusion.

A fit runs from `_rows` to a `_problem`, which holds one `_regression` for each view, and which
`_solve` turns into a `_model`. The problem is made from the rows' `_moments` or from the rows
themselves, as `_plan` chooses.
"""

from ._classifier import CISFClassifier
from ._search import CISFClassifierCV

__all__ = ["CISFClassifier", "CISFClassifierCV"]
