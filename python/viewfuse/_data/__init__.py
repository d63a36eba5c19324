"""The one owner of the input: names, columns, categories, text, blank cells and groups.

`fit_schema` learns a `Schema` from the training rows, and `Schema.transform` turns any later X
into `Views`. docs/input.md gives the rules.
"""
