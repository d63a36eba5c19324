"""Build the estimator that the flags ask for, and fit it on a Dataset."""

from argparse import Namespace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import viewfuse

from .._common.messages import listing
from ..datasets import Dataset
from ..evaluation import Split, fit_on_split
from ._answers import is_trusted
from ._data import labels_of
from ._models import OWN_FLAGS, use_device
from ._terminal import shows_progress

_LISTS = ("hidden_layer_sizes", "learning_rates", "consistency_weights")


def build_estimator(args: Namespace, data: Dataset) -> Any:
    estimator = _estimator_for(args, label_sets=labels_of(data).ndim == 2)
    kind = type(estimator).__name__
    known = [name for name in estimator.get_params() if name not in OWN_FLAGS]
    if args.panel:
        if "panel_size" not in known:
            raise ValueError(f"{kind} has no panel. Drop --panel, or use --method trusted.")
        estimator.set_params(panel_size=args.panel)
    for name, value in args.settings or ():
        if name in OWN_FLAGS:
            raise ValueError(f"Use {OWN_FLAGS[name]}, not --set {name}.")
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(known)}."
            raise ValueError(f"{kind} has no option {name!r}. {hint}")
        is_lone = name in _LISTS and isinstance(value, int | float)
        estimator.set_params(**{name: (value,) if is_lone else value})
    use_device(estimator, args.device)
    return estimator.set_params(
        view_sizes=tuple(frame.shape[1] for frame in data.frames.values()),
        categorical=args.categorical or "auto",
        text=args.text,
        random_state=args.seed,
    )


def _estimator_for(args: Namespace, *, label_sets: bool) -> Any:
    method = args.method or ("cisf" if label_sets or args.preset == "cisf" else "trusted")
    kind: Any
    if method == "cisf":
        kind = viewfuse.CISFClassifierCV if args.search else viewfuse.CISFClassifier
    elif not label_sets:
        kind = viewfuse.TrustedClassifierCV if args.search else viewfuse.TrustedClassifier
    elif args.search or args.preset:
        raise ValueError("For label sets, --method trusted has no --search and no --preset.")
    else:
        kind = viewfuse.TrustedMultiLabelClassifier
    return kind.from_preset(args.preset) if args.preset else kind()


def repeated_ids(data: Dataset) -> np.ndarray | None:
    """The ids, if some rows share one. A row without an id is its own subject."""
    if data.ids is None:
        return None
    codes, names = pd.factorize(pd.Series(data.ids).mask(data.ids == ""))
    if not 1 < len(names) < (codes >= 0).sum():
        return None
    return np.where(codes >= 0, codes, len(names) + np.arange(len(codes)))


def check_subjects(data: Dataset) -> None:
    """Ids are no part of the frames, so the estimators cannot see that they repeat."""
    if data.groups is None and (data.repeated_ids or repeated_ids(data) is not None):
        raise ValueError(
            f"Several rows share a value of {listing(data.repeated_ids) or 'the ids'}, so scores "
            "on held-out rows would be too good. Name the subjects with --groups."
        )


def fit(estimator: Any, data: Dataset, split: Split | None = None, *, watch: bool = False) -> Any:
    """Return a fitted copy: on every row, or on a split's training rows."""
    y = pd.DataFrame(labels_of(data), index=data.ids, columns=data.label_names)
    y = y if labels_of(data).ndim == 2 else y.iloc[:, 0]
    asked = {"verbose": estimator.verbose} if is_trusted(estimator) else {}
    model = clone(estimator).set_params(**{k: v or shows_progress() for k, v in asked.items()})
    if split is not None:
        model = fit_on_split(model, data.frames, y, split, groups=data.groups, watch=watch)
    elif has_fit_parameter(model, "groups"):
        model.fit(data.frames, y, groups=data.groups)
    else:
        model.fit(data.frames, y)
    return model.set_params(**asked)
