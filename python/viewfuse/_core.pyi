from collections.abc import Sequence
from typing import Any

import numpy as np

def instruction_sets() -> list[str]: ...
def training_products(instruction_set: str, /) -> str: ...
def evidential_loss(
    batch: tuple,
    target: int,
    is_soft: bool,
    ignore_index: int,
    loss: int,
    consistency: int,
    average_opinions: bool,
    weights: tuple,
    upstream: tuple,
    rows: int,
    gradient: int,
    weight_gradient: int,
) -> tuple[float, int]: ...
def evidential_opinion(batch: tuple, fields: list[int], gradient: int) -> None: ...

class RawViews:
    def __init__(
        self, matrices: Sequence[Any], present: np.ndarray | None, unknown: np.ndarray | None, /
    ) -> None: ...

class Ranks:
    def __init__(
        self, knots: np.ndarray, scores: np.ndarray, tails: np.ndarray, is_graded: np.ndarray
    ) -> None: ...

class Scaling:
    def __init__(
        self,
        offset: np.ndarray,
        factor: np.ndarray,
        fill: np.ndarray,
        is_sparse: bool,
        ranks: Ranks | None,
    ) -> None: ...
    def scale(self, view: RawViews, rows: np.ndarray, is_judged: bool, isa: str, /) -> Any: ...

class Check:
    def __init__(self, **fields: np.ndarray | float | None) -> None: ...
    def measure(self, scaling: Scaling, view: RawViews, rows: np.ndarray, isa: str, /) -> tuple: ...

class Network:
    def __init__(
        self, first: int, end: int, layers: Sequence[Any], layer_norm: bool, /
    ) -> None: ...

class Trees:
    def __init__(self, first_view: int, end_view: int, /, **arrays: np.ndarray) -> None: ...

class Recipe:
    def __init__(self, **fields: Any) -> None: ...

class Trainer:
    def __init__(
        self,
        views: RawViews,
        scalings: list[Scaling],
        networks: list[Network],
        recipe: Recipe,
        isa: str,
        /,
    ) -> None: ...
    def train(self, *epoch_first_end_threads: Any) -> tuple: ...
    def largest_output_bias(self) -> float: ...
    def layers(self) -> list[list[tuple[np.ndarray, np.ndarray]]]: ...

class Scorer:
    def __init__(
        self,
        scalings: list[Scaling],
        view_was_trained: np.ndarray,
        members: list[list[Network] | Trees | int],
        checks: list[Check],
        labels: int,
        classes: int,
        activation: int,
        isa: str,
        /,
    ) -> None: ...

class Agreement:
    def __init__(
        self, log_prior: np.ndarray, outlier_odds: float, redundancy: float, prior_power: float, /
    ) -> None: ...

class Pool:
    def __init__(self, **fields: np.ndarray | float) -> None: ...

class Fusion:
    def __init__(
        self,
        view_was_trained: np.ndarray,
        members: int,
        members_per_view: int,
        labels: int,
        classes: int,
        fusion: int,
        agreement: Agreement | None,
        pool: Pool | None,
        isa: str,
        /,
    ) -> None: ...
    def fuse(
        self, evidence: np.ndarray, familiarity: np.ndarray, names: Sequence[str], /
    ) -> dict[str, np.ndarray]: ...

class Prediction:
    arrays: dict[str, np.ndarray]
    def __init__(
        self,
        scorer: Scorer,
        fusion: Fusion | None,
        views: RawViews,
        given: np.ndarray | None,
        names: Sequence[str],
        /,
    ) -> None: ...
    def fill(self, first: int, end: int, /) -> None: ...

class CISFOptions:
    def __init__(
        self,
        alpha: float,
        beta: float,
        gamma: float,
        eta: float,
        kappa: float,
        tol: float,
        max_iter: int,
        common: bool,
        individual: bool,
        label_correlation: bool,
        joint: bool,
        multipliers: bool,
    ) -> None: ...

class LinearAlgebra:
    def __init__(self, capsules: dict[str, Any], /) -> None: ...
    def multiply(self, a: np.ndarray, b: np.ndarray, /) -> np.ndarray: ...
    def add_gram(self, a: np.ndarray, total: np.ndarray, scale: float = 1.0) -> None: ...
    def eigenvalues(self, a: np.ndarray, /) -> np.ndarray: ...
    def ridged_factor(self, a: np.ndarray, ridge: float, /) -> np.ndarray: ...
    def cross_validated_ridge(
        self, dual: bool, matrix: np.ndarray, target: np.ndarray, variance: float, count: float, /
    ) -> float: ...
    def svt(self, a: np.ndarray, threshold: float, /) -> np.ndarray: ...
    def hsic(self, a: np.ndarray, b: np.ndarray, /) -> float: ...
    def solve_cisf(
        self,
        views: Sequence[Any],
        covariance: np.ndarray | None,
        labels: np.ndarray | None,
        total_label_variance: float,
        top_label_variance: float,
        options: CISFOptions,
        /,
    ) -> dict[str, Any]: ...
