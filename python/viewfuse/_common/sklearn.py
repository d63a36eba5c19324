"""Every name of scikit-learn with a leading underscore that viewfuse imports.

`_safe_indexing` is documented, but may change without notice. The others have no public route.
They are for an estimator's `_parameter_constraints`, which its `_validate_params` checks.
"""

from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

__all__ = ["HasMethods", "Interval", "StrOptions", "safe_indexing"]
