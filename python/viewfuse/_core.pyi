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
    def __init__(self, matrices: Sequence[Any], present: np.ndarray | None, /) -> None: ...

class Trainer:
    def __init__(self, views: RawViews, job: Any, instruction_set: str, /) -> None: ...
    def train(self, epoch: Any, first: int, end: int, threads: int, /) -> tuple: ...
    def largest_output_bias(self) -> float: ...
    def layers(self) -> list[list[tuple[np.ndarray, np.ndarray]]]: ...

class Predictor:
    def __init__(self, model: Any, instruction_set: str, /) -> None: ...

class Prediction:
    arrays: dict[str, np.ndarray]
    def __init__(self, predictor: Predictor, views: RawViews, names: Sequence[str], /) -> None: ...
    def fill(self, first: int, end: int, /) -> None: ...

def multiply(a: np.ndarray, b: np.ndarray, /) -> np.ndarray: ...
def add_gram(a: np.ndarray, total: np.ndarray, scale: float = 1.0) -> None: ...
def eigh_in_place(a: np.ndarray) -> np.ndarray: ...
def tridiagonalize_in_place(a: np.ndarray) -> np.ndarray: ...
def whiten_in_place(band: np.ndarray, ridge: float, basis: np.ndarray) -> np.ndarray: ...
def cross_validated_ridge(
    band: np.ndarray, projected: np.ndarray, total_label_variance: float, sample_count: int, /
) -> float: ...
def svt(a: np.ndarray, threshold: float, /) -> np.ndarray: ...
def hsic(a: np.ndarray, b: np.ndarray, /) -> float: ...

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
        multipliers: bool,
    ) -> None: ...

def solve_cisf(
    targets: list[np.ndarray],
    variances: list[np.ndarray],
    ridges: list[float],
    cross: list[np.ndarray],
    samples: list[np.ndarray],
    total_label_variance: float,
    top_label_variance: float,
    options: CISFOptions,
    /,
) -> tuple: ...
