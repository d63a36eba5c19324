"""What every kind of member offers, once it is fitted.

Each kind also has a function that takes a list of `Split`s, and returns its members for each.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from .._data.views import Views
from .._features.scaling import Scaler


class Member(ABC):
    """It gives evidence for each class of each label, from some adjacent views.

    It is a dataclass, and its state holds only what a model file can.
    """

    kind: ClassVar[str]  # its name in model files
    views: range

    @abstractmethod
    def to_engine(self) -> Any:
        """What `_core.Scorer` takes for it."""

    def evidence(self, views: Views) -> np.ndarray | None:
        """(N, L, K), from a member that the engine cannot run. None from the others."""
        return None

    @abstractmethod
    def products_per_row(self, scalers: Sequence[Scaler], views: Views) -> float:
        """About how many multiplications' time the engine takes for one row."""

    @property
    def has_parts(self) -> bool:
        return False

    def parts(self, widths: Sequence[int]) -> Sequence[Self]:
        """What a joint member that `has_parts` makes of each view alone."""
        return []

    @abstractmethod
    def effects(
        self, views: Views, features: np.ndarray, direction: np.ndarray
    ) -> np.ndarray | None:
        """How far each of its columns moves its scores along the (N, L * K) `direction`.

        `features` are its scaled columns, and the result has their shape. None if it cannot tell.
        """

    @classmethod
    @abstractmethod
    def mean_of(cls, members: Sequence[Self]) -> Self:
        """The member whose scores are the mean of those of several folds."""

    def to_state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)
