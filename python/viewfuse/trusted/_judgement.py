"""What a fitted model makes of new rows: each view's state, and how typical each row is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.views import Views
from .._features.samples import row_blocks
from .._fusion.blanks import count_blanks
from .._fusion.pool import Evidence
from ._state import Fitted

# Of views that contradict each other, those are named whose agreement is within this of the least.
_AS_DOUBTFUL = 3
_OUTPUTS = (
    "probability",
    "uncertainty",
    "member_evidence",
    "familiarity",
    "distance",
    "coordinates",
)


@dataclass(frozen=True, eq=False)
class Judgement:
    """Of N rows. Each row is judged by itself alone."""

    fitted: Fitted
    probability: np.ndarray  # (N, L, K)
    uncertainty: np.ndarray  # (N, L)
    evidence: np.ndarray  # (N, L, M, K)
    familiarity: np.ndarray  # (N, V), as are the next three
    is_missing: np.ndarray
    is_incomplete: np.ndarray
    distance: np.ndarray
    coordinates: np.ndarray  # (N, V, rank)

    @cached_property
    def is_usable(self) -> np.ndarray:
        """(N, V): the views that count for sets and bounds. Without a pool, all present ones."""
        if self.fitted.model.rule.pool is None:
            return self.familiarity > 0
        return (self.familiarity > 0) & ~self._is_far & ~self.is_incomplete

    @property
    def is_usable_and_typical(self) -> np.ndarray:
        """As `is_usable`, with no view in a row that is less typical than every held-out row."""
        if self.fitted.typicality is None:
            return self.is_usable
        return self.is_usable & (self.typicality() > 0)[:, None]

    def from_usable(self) -> np.ndarray:
        """The (N, L, K) probabilities from the usable views alone."""
        familiarity = self.familiarity * self.is_usable
        return self.fitted.model.rule.fuse(self.evidence, familiarity, ["probability"])[0]

    def states(self) -> np.ndarray:
        """(N, V) words."""
        pool = self.fitted.model.rule.pool
        assert pool is not None
        terms = pool.apply(Evidence.by_rows(self.evidence, self.familiarity))
        agreement = np.where(self.familiarity > 0, terms.agreement.min(axis=1).T, np.inf)
        is_worst = agreement <= _AS_DOUBTFUL * agreement.min(axis=1, keepdims=True)
        cases = {
            "missing": self.is_missing,
            "stuck": self.familiarity == 0,
            "far": self._is_far,
            "incomplete": self.is_incomplete,
            "conflict": is_worst & (agreement < pool.least_agreement),
        }
        return np.select(list(cases.values()), list(cases), "ok")

    def typicality(self) -> np.ndarray:
        typicality, stored = self.fitted.typicality, self.fitted.from_folds
        assert typicality is not None
        assert stored is not None
        is_faulty = ((self.familiarity == 0) | self.is_incomplete) & ~self.is_missing
        measures = self.uncertainty, self.distance, self.coordinates
        found = typicality.of(stored, *measures, ~self.is_missing, is_faulty)
        return found * self.is_usable.any(axis=1)

    @property
    def _is_far(self) -> np.ndarray:
        least = [check.least_familiarity for check in self.fitted.model.checks]
        return self.familiarity < np.array(least or [0])


def judge(
    fitted: Fitted,
    views: Views,
    input_columns: np.ndarray,
    n_jobs: int | None,
    read: Callable[[Judgement], tuple[np.ndarray, ...]],
) -> list[np.ndarray]:
    """Join the arrays that `read` takes from the judgement of each block of rows."""
    rule, parts = fitted.model.rule, []
    for block in row_blocks(
        views.n_rows, rule.n_members * max(rule.n_labels * rule.n_classes, 32) / 4
    ):
        own = views if block.stop >= views.n_rows and not block.start else views[block]
        found = fitted.model.predict(own, _OUTPUTS, n_jobs)
        is_missing = ~(own.present & rule.view_was_trained)
        most_blanks = np.inf if fitted.most_blanks is None else fitted.most_blanks
        judgement = Judgement(
            fitted=fitted,
            probability=found["probability"].reshape(own.n_rows, rule.n_labels, -1),
            uncertainty=found["uncertainty"].reshape(own.n_rows, rule.n_labels),
            evidence=found["member_evidence"],
            familiarity=found["familiarity"],
            is_missing=is_missing,
            is_incomplete=(count_blanks(own, input_columns) > most_blanks) & ~is_missing,
            distance=found["distance"],
            coordinates=found["coordinates"],
        )
        parts.append(read(judgement))
    return list(map(np.concatenate, zip(*parts, strict=True)))
