"""What every kind of target offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._common.checks import require, require_texts

UNKNOWN = -100  # the code of a label that is not known, which is the loss's ignore_index


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """Each row answers L questions, its labels, with one of K classes each.

    The models learn from (N, L) *codes*: a class's number, or UNKNOWN. Users see C *outputs*, the
    entries of `classes`. One class per row has L = 1 and K = C. Label sets have L = C and K = 2.
    """

    classes: np.ndarray  # (C,), an estimator's `classes_`
    names: list[str] | None  # of y's columns, an estimator's `label_names_`

    kind: ClassVar[str]  # its name in model files, and an estimator's `target_type_`
    is_exclusive: ClassVar[bool]  # whether exactly one output is true in each row

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """From a model file, which holds the fields."""
        target = cls(**state)
        classes, names = target.classes, target.names
        require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes")
        require(len(classes) > 1 and (classes[:-1] < classes[1:]).all(), "classes")
        if names is not None:
            require_texts(names, "names")
            require(len(names) == target.n_labels, "names")
        return target

    @property
    @abstractmethod
    def n_labels(self) -> int: ...

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def output_names(self) -> np.ndarray:
        """(C,), for messages and tables."""
        return self.classes

    @abstractmethod
    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        """The (N, L) codes of y. `name` is the argument's, for messages."""

    def check_training(self, codes: np.ndarray) -> None:  # noqa: B027
        """Refuse codes from which nothing can be learnt."""

    @abstractmethod
    def truth(self, codes: np.ndarray) -> np.ndarray:
        """(N, C) float32: 1 for an output that is true, 0 for a false one, and NaN if unknown."""

    @abstractmethod
    def as_y(self, codes: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""

    @abstractmethod
    def strata(self, codes: np.ndarray) -> np.ndarray:
        """(N,) numbers under K, which a split of the rows should keep in proportion."""

    @abstractmethod
    def outputs(self, by_class: np.ndarray) -> np.ndarray:
        """From (N, L, K) probabilities to the (N, C) of the outputs."""

    @abstractmethod
    def locate(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The label and the class that each output's number stands for."""

    @abstractmethod
    def decode(self, scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
        """From (N, C) scores to answers in the form of y. Exclusive outputs need no threshold."""

    def prior(self, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """(L, K) frequencies, of which none is 0."""
        weight = weight / weight.mean()
        counts = np.stack([weight @ (codes == k) for k in range(self.n_classes)], axis=1)
        counts[counts.sum(axis=1) == 0] = counts.mean(axis=0)  # a label that is never known
        counts = counts.clip(min=0.5)
        return counts / counts.sum(axis=1, keepdims=True)
