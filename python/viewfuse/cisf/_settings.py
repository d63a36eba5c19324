"""The estimators' parameters, checked and frozen for one fit."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

PRESETS: dict[str, dict[str, Any]] = {
    "cisf": {
        "objective": "separate",
        "alpha": 0.1,
        "beta": "auto",
        "gamma": 0.05,
        "eta": 1.0,
        "kappa": 0.1,
        "ridge": 1e-9,
        "gain": 1.0,
        "standardize": True,
        "unit_length": True,
        "kernel": "linear",
        "solver": "alm",
        "max_iter": 1000,
        "tol": 1e-4,
    }
}

_CHOICES = {
    "objective": ("joint", "separate"),
    "kernel": ("linear", "rbf"),
    "solver": ("bcd", "alm"),
    "form": ("auto", "statistics", "samples"),
}
_SWITCHES = ("common", "individual", "label_correlation", "standardize", "unit_length")
_MAY_BE_ZERO = ("alpha", "beta", "gamma", "tol")
_MAY_BE_AUTO = ("beta", "ridge", "gain", "n_components")

# Up to so many rows, the whole kernel costs less than the Nystroem features of so many landmarks.
_MOST_WHOLE_KERNEL_ROWS, _USUAL_LANDMARKS = 4096, 1024


@dataclass(frozen=True)
class Settings:
    """`CISFClassifier` documents the fields."""

    objective: str
    alpha: float
    beta: float | str
    gamma: float
    eta: float
    kappa: float
    ridge: float | str
    gain: float | str
    common: bool
    individual: bool
    label_correlation: bool
    standardize: bool
    unit_length: bool
    scaling: str | None
    class_weight: dict | str | None
    kernel: str
    n_components: int | str
    solver: str
    form: str
    max_iter: int
    tol: float
    random_state: Any

    @classmethod
    def of(cls, estimator: Any) -> Self:
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def __post_init__(self) -> None:
        for name in ("alpha", "beta", "gamma", "eta", "kappa", "ridge", "gain", "tol"):
            _check_number(name, getattr(self, name))
        for name in ("n_components", "max_iter"):
            is_count = isinstance(value := getattr(self, name), Integral) and int(value) > 0
            if not (is_count or _is_auto(name, value)):
                raise ValueError(
                    f"{name} must be {_or_auto(name)}a positive integer, got {value!r}."
                )
        for name, choices in _CHOICES.items():
            if not (isinstance(value := getattr(self, name), str) and value in choices):
                raise ValueError(f"{name} must be one of {choices}, got {value!r}.")
        for name in _SWITCHES:
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {value!r}.")
        if not (self.scaling is None or _is_word(self.scaling, "sqrt")):
            raise ValueError(f"scaling must be None or 'sqrt', got {self.scaling!r}.")
        weight = self.class_weight
        if not (weight is None or isinstance(weight, dict) or _is_word(weight, "balanced")):
            raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {weight!r}.")
        if not (self.common or self.individual):
            raise ValueError("common=False with individual=False leaves nothing to fit.")

    @property
    def row_scaling(self) -> str | None:
        """Square roots of shares have unit length already."""
        return self.scaling or ("unit_length" if self.unit_length else None)

    @property
    def standardizes(self) -> bool:
        """Square roots of shares are on one scale already. Standardising inflates the rare bins."""
        return self.standardize and self.scaling is None

    def landmark_count(self, n_rows: int) -> int:
        if self.n_components == "auto":
            return n_rows if n_rows <= _MOST_WHOLE_KERNEL_ROWS else _USUAL_LANDMARKS
        return int(self.n_components)

    @property
    def set_up(self) -> tuple:
        """Settings that agree in this can share one `Problem`."""
        rows = (self.row_scaling, self.kernel, self.n_components, self.random_state)
        return (*rows, str(self.class_weight), self.standardize, self.ridge, self.form, self.solver)


def _is_word(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def _is_auto(name: str, value: Any) -> bool:
    return name in _MAY_BE_AUTO and _is_word(value, "auto")


def _or_auto(name: str) -> str:
    return "'auto' or " if name in _MAY_BE_AUTO else ""


def _check_number(name: str, value: Any) -> None:
    number = float(value) if isinstance(value, float | Real) else math.nan
    if not (
        0 < number < math.inf or (number == 0 and name in _MAY_BE_ZERO) or _is_auto(name, value)
    ):
        bound = "of at least 0" if name in _MAY_BE_ZERO else "above 0"
        raise ValueError(f"{name} must be {_or_auto(name)}a finite number {bound}, got {value!r}.")
