"""The one owner of the input: names, columns, categories, text and blank cells.

`fit_schema` learns a `Schema` from the training rows, and `Schema.transform` turns any later X
into `Views`. docs/input.md gives the rules.
"""

from ._fitting import fit_schema
from ._indicators import from_indicators
from ._layout import Schema
from ._suspects import warn_of_suspects

__all__ = ["Schema", "fit_schema", "from_indicators", "warn_of_suspects"]
