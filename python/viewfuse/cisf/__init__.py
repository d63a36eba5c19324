"""Multi-view multi-label classification by common-individual semantic fusion.

A fit runs from `_rows` (`_blanks`, `_features`, `_labels`, `_kernel`) through their `_moments` to a
whitened `_problem`, which the compiled solver turns into a `_model`. `_plan` chooses the route, and
`_gaps` is the one for rows that lack views or labels.
"""

from ._classifier import CISFClassifier
from ._search import CISFClassifierCV

__all__ = ["CISFClassifier", "CISFClassifierCV"]
