"""Views in the form that an estimator reads."""

from typing import Any

import numpy as np
import pandas as pd

from .._common.messages import listing, warn
from .._data.columns import check_same_samples, stack_views
from .._data.views import is_view_dict, is_view_list
from .._estimator import MultiViewClassifier


def named_views(X: Any) -> dict[Any, Any] | None:
    """A list or dict of views as a dict. None for a single table."""
    if is_view_dict(X):
        return dict(X)
    return dict(enumerate(X)) if is_view_list(X) else None


def warn_of_lost_views(model: Any, X: Any) -> None:
    """Inside a pipeline or a search, viewfuse's estimators get one table, which they must cut."""
    if len(named_views(X) or ()) < 2:
        return
    for part in model.get_params().values():
        if isinstance(part, MultiViewClassifier) and part.view_sizes is None and part.views is None:
            warn(
                f"{type(model).__name__} gets the views joined, so its {type(part).__name__} will "
                "take them for one view. Give it view_sizes= or views=."
            )


def input_for(model: Any, X: Any) -> Any:
    """X itself for viewfuse's estimators, and its views side by side for all others."""
    if isinstance(model, MultiViewClassifier) or (views := named_views(X)) is None:
        return X
    if others := [name for name, view in views.items() if np.ndim(view) != 2]:
        raise ValueError(
            f"{type(model).__name__} needs the views joined, but {listing(others)} cannot be: "
            "give each as a 2-D array, sparse matrix or frame, as `Dataset.views` does."
        )
    frames = [view for view in views.values() if isinstance(view, pd.DataFrame)]
    names = [name for frame in frames for name in frame.columns]
    if len(frames) < len(views) or len(set(names)) < len(names):
        _refuse_words(model, views)
        return stack_views(list(views.values()))[0]
    check_same_samples(views)
    joined = pd.concat([frame.reset_index(drop=True) for frame in frames], axis=1)
    is_mixed = len({isinstance(name, str) for name in names}) > 1  # scikit-learn refuses those
    return joined.rename(columns=str) if is_mixed else joined


def _refuse_words(model: Any, views: dict[Any, Any]) -> None:
    for name, view in views.items():
        if isinstance(view, pd.DataFrame):
            try:
                view.select_dtypes(exclude=["number", "bool"]).dropna().astype(float)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{type(model).__name__} needs the views joined, but the view {name!r} holds "
                    "more than numbers. Give every view as a DataFrame, and no two columns the "
                    "same name."
                ) from error
