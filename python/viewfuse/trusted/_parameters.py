"""The trusted estimators' parameters: their defaults, their checks, and a fit's copy of them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_random_state

from .._common.messages import listing
from .._common.sklearn import HasMethods, Interval, StrOptions
from .._data.layout import ABSENT_COLUMNS
from .._data.names import Selector, ViewSelectors
from .._data.schema import Schema
from .._evidential.options import CHOICES, MAX_VIEWS
from .._features.scaling import SCALINGS
from .._members.settings import NetworkParameters, NetworkSettings
from ._device import check_device

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_COUNT = Interval(Integral, 1, None, closed="left")

CANDIDATE_CONSTRAINTS = {"learning_rate": [POSITIVE], "consistency_weight": [NOT_NEGATIVE]}
CONSTRAINTS: dict[str, list] = {
    "calibration": [StrOptions({"cv"}), None],
    "group_column": [str, Integral, None],
    "absent_columns": [StrOptions(set(ABSENT_COLUMNS))],
    "trees": ["boolean", StrOptions({"auto"})],
    "view_estimators": [HasMethods("fit"), dict, None],
    "panel_size": [_COUNT, None],
    "hidden_layer_sizes": ["array-like", StrOptions({"auto"})],
    "layer_norm": ["boolean"],
    "dropout": [Interval(Real, 0, 1, closed="left")],
    "scaling": [StrOptions(set(SCALINGS) - {None}), dict, None],
    "compact_wide_views": ["boolean"],
    "joined_view": ["boolean"],
    "discount": ["boolean"],
    "agreement": ["boolean"],
    "activation": [StrOptions(set(CHOICES["activation"]) - {None})],
    "fusion": [StrOptions(set(CHOICES["fusion"]))],
    "loss": [StrOptions(set(CHOICES["loss"]))],
    "consistency": [StrOptions(set(CHOICES["consistency"]))],
    "view_loss_weight": [NOT_NEGATIVE],
    "kl_weight": [NOT_NEGATIVE],
    "kl_warmup_epochs": [Interval(Integral, 0, None, closed="left")],
    "average_opinions": ["boolean"],
    "learning_rate_schedule": [StrOptions({"cosine", "constant"})],
    "weight_decay": [NOT_NEGATIVE, StrOptions({"auto"})],
    "batch_size": [_COUNT, StrOptions({"auto"})],
    "max_epochs": [_COUNT, None],
    "class_weight": [dict, StrOptions({"balanced"}), None],
    "early_stopping": ["boolean"],
    "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
    "n_iter_no_change": [_COUNT],
    "verbose": ["verbose"],
    "n_jobs": [_COUNT, Interval(Integral, None, -1, closed="right"), None],
    "random_state": ["random_state"],
}


@dataclass(eq=False, repr=False)
class Parameters(NetworkParameters):
    """Those of every trusted estimator. `TrustedClassifier` documents them."""

    view_sizes: Sequence[int] | None = None
    _: KW_ONLY
    views: ViewSelectors = None
    categorical: Selector | None = "auto"
    text: Selector | None = None
    group_column: str | int | None = None
    absent_columns: str = "error"
    trees: bool | str = "auto"
    view_estimators: Any = None
    panel_size: int | None = None
    scaling: str | dict[str, str | None] | None = "rank"
    discount: bool = True
    agreement: bool = True
    validation_fraction: float = 0.1
    random_state: int | np.random.RandomState | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that one fit needs of the parameters. It never reads the estimator."""

    networks: NetworkSettings
    scalings: list[str | None]  # by view
    estimators: dict[int, Any]  # by view
    input_columns: np.ndarray  # for each encoded column
    trees: bool | str
    discount: bool
    agreement: bool
    panel_size: int | None
    fold_seed: int | None  # None unless the user gave groups


def check_parameters(given: Parameters, is_calibrated: bool) -> None:
    """What the constraints cannot say, and what needs no data."""
    sizes = given.hidden_layer_sizes
    if not isinstance(sizes, str) and not all(isinstance(n, Integral) and n > 0 for n in sizes):
        raise ValueError(f"hidden_layer_sizes must list positive integers, got {sizes!r}.")
    if isinstance(given.panel_size, bool):
        raise ValueError(f"panel_size must be a number of columns, got {given.panel_size}.")
    has_estimators = given.view_estimators is not None
    if not is_calibrated and (has_estimators or (given.trees and given.trees != "auto")):
        name = "view_estimators" if has_estimators else "trees=True"
        raise ValueError(f"{name} needs calibration='cv', which learns how far to believe them.")
    if has_estimators and given.panel_size:
        raise ValueError(
            "panel_size cannot be used with view_estimators, which get all of a view's columns. "
            "Fit the panel first, and then give the estimators its columns."
        )
    check_device(given.device)


def settings_for(
    given: Parameters, schema: Schema, is_calibrated: bool, is_grouped: bool, **fixed: Any
) -> Settings:
    names = schema.view_names
    if len(names) > MAX_VIEWS:
        raise ValueError(f"At most {MAX_VIEWS} views are supported, got {len(names)}.")
    scalings = [_by_view(given.scaling, "scaling", names).get(v, "rank") for v in range(len(names))]
    for view, scaling in zip(schema.views, scalings, strict=True):
        if scaling not in SCALINGS:
            raise ValueError(
                f"The scaling of {view.name!r} must be one of {SCALINGS}, got {scaling!r}."
            )
        if (
            scaling == "sqrt"
            and (len(view.positions) == 1 or schema.levels.keys() & set(view.positions))
            and view.positions[0] not in schema.text_columns
        ):
            raise ValueError(
                f"scaling='sqrt' takes each column's share of its view's sum, which means nothing "
                f"for {view.name!r}: it has a single column or a category. Name only the views of "
                "counts, as in scaling={'counts': 'sqrt'}."
            )
    estimators = {
        v: own
        for v, own in _by_view(given.view_estimators, "view_estimators", names).items()
        if own is not None
    }
    for v, own in estimators.items():
        if not hasattr(own, "get_params") or (isinstance(own, BaseEstimator) and is_regressor(own)):
            raise TypeError(f"view_estimators needs a classifier for {names[v]!r}, got {own!r}.")
    if given.panel_size and "sqrt" in scalings:
        raise ValueError(
            "panel_size cannot be used with scaling='sqrt', whose shares need every column."
        )
    if given.panel_size and given.panel_size > (n_columns := sum(schema.view_sizes)):
        raise ValueError(
            f"panel_size={given.panel_size}, but the views have only {n_columns} columns."
        )
    seed = int(check_random_state(given.random_state).randint(2**31 - 2**10))
    declared = {field.name for field in fields(given)}
    shared = {f.name: getattr(given, f.name) for f in fields(NetworkSettings) if f.name in declared}
    networks = NetworkSettings(
        **shared | fixed,
        seed=seed,
        is_calibrated=is_calibrated,
        allows_bfloat16=set(scalings) <= {"rank", "capped", "sqrt"},
    )
    return Settings(
        networks=networks,
        scalings=scalings,
        estimators=estimators,
        input_columns=schema.input_columns,
        trees=given.trees,
        discount=given.discount,
        agreement=given.agreement,
        panel_size=given.panel_size,
        fold_seed=seed if is_grouped else None,
    )


def _by_view(value: Any, parameter: str, names: list[str]) -> dict[int, Any]:
    """From one value for all views, or a dict by name."""
    if not isinstance(value, dict):
        return dict.fromkeys(range(len(names)), value)
    if unknown := [name for name in value if name not in names]:
        raise ValueError(
            f"{parameter} names {listing(unknown)}, but the views are {listing(names)}."
        )
    return {names.index(name): own for name, own in value.items()}
