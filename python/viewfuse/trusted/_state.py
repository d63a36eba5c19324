"""All that a trusted estimator learns, and its form in a model file."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._common.checks import require, require_array, require_finite
from .._features.panel import Panel
from .._fusion.guarantees import Guarantees, TopAnswers, TrueScores
from .._fusion.stored import StoredScores
from .._fusion.typicality import Centres, Typicality
from .._model import Model

_ONE = 1.001  # with round-off


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted:
    model: Model
    most_blanks: np.ndarray | None  # (V,). Files of versions 1 and 2 lack it
    panel: Panel | None
    history: dict[str, np.ndarray]
    n_epochs: int
    # From the folds, or from the rows that `calibrate` was given.
    guarantees: Guarantees = field(default_factory=lambda: Guarantees(None, None, None))
    # The rest needs the folds of a calibrated fit.
    from_folds: StoredScores | None = None
    typicality: Typicality | None = None
    held_out_scores: dict[str, float] | None = None
    # The held-out rows' positions and (N, L, K) probabilities, which no file holds.
    held_out: tuple[np.ndarray, np.ndarray] | None = None

    def to_state(self) -> dict[str, Any]:
        guarantees, typicality = self.guarantees, self.typicality
        return {
            "model": self.model.to_state(),
            "most_blanks": self.most_blanks,
            "panel": self.panel and vars(self.panel),
            "history": self.history,
            "n_epochs": self.n_epochs,
            "true_scores": guarantees.true_scores and guarantees.true_scores._asdict(),
            "top_answers": guarantees.top_answers and guarantees.top_answers._asdict(),
            "from_folds": self.from_folds and self.from_folds.to_state(),
            "from_calibrate": None
            if guarantees.stored is self.from_folds
            else guarantees.stored and guarantees.stored.to_state(),
            "typicality": typicality
            and typicality.__getstate__() | {"centres": [c._asdict() for c in typicality.centres]},
            "held_out_scores": self.held_out_scores,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        require_finite(state, "state", but=("history", "held_out_scores"))
        model, typicality = Model.from_state(state["model"]), state["typicality"]
        from_folds, from_calibrate = (
            state[name] and StoredScores.from_state(state[name])
            for name in ("from_folds", "from_calibrate")
        )
        true_scores = state["true_scores"] and TrueScores(**state["true_scores"])
        top_answers = state["top_answers"] and TopAnswers(**state["top_answers"])
        fitted = cls(
            model=model,
            most_blanks=state["most_blanks"],
            panel=state["panel"] and Panel(**state["panel"]),
            history=dict(state["history"]),
            n_epochs=state["n_epochs"],
            guarantees=Guarantees(true_scores, top_answers, from_calibrate or from_folds),
            from_folds=from_folds,
            typicality=typicality
            and Typicality(
                **typicality | {"centres": [Centres(**c) for c in typicality["centres"]]}
            ),
            held_out_scores=state["held_out_scores"],
        )
        _check_model(model)
        _check_held_out(fitted)
        return fitted


def _check_model(model: Model) -> None:
    """The engine checks the sizes that it relies on, but takes any values."""
    for check in model.checks:
        require_array(check.radii, "radii", (model.rule.n_classes,), low=1e-38)
        require(check.steepness >= 0, "steepness")
    for member in model.members:
        views = member.views
        require(0 <= views.start < views.stop <= len(model.scalers), "a member's views")


def _check_held_out(fitted: Fitted) -> None:
    rule, guarantees = fitted.model.rule, fitted.guarantees
    n_views, n_outputs = len(fitted.model.scalers), max(rule.n_labels, rule.n_classes)
    if fitted.most_blanks is not None:
        require_array(fitted.most_blanks, "most_blanks", (n_views,), low=0)
    if (scores := guarantees.true_scores) is not None:
        shape = (len(scores.probability),)
        require_array(scores.probability, "probability", shape, "f", 0, _ONE)
        require_array(scores.output, "output", shape, "iu", 0, n_outputs - 1)
        require_array(scores.share, "share", shape, "f", 0, 1)
    if (top := guarantees.top_answers) is not None:
        shape = (len(top.probability),)
        require_array(top.probability, "probability", shape, "f", 0, _ONE)
        require_array(top.is_correct, "is_correct", shape, "b")
        require_array(top.is_independent, "is_independent", shape, "b")
        if top.is_usable is not None:
            require_array(top.is_usable, "is_usable", (*shape, n_views), "b")
    for stored in filter(None, (fitted.from_folds, guarantees.stored)):
        n_rows, each_row = len(stored.codes), (rule.n_labels, stored.rule.n_members, rule.n_classes)
        require_array(stored.rule.view_was_trained, "view_was_trained", (n_views,), "b")
        require_array(stored.evidence, "evidence", (n_rows, *each_row), low=0)
        require_array(stored.familiarity, "familiarity", (n_rows, n_views), "f", 0, _ONE)
        require_array(stored.codes, "codes", (n_rows, rule.n_labels), "i", high=rule.n_classes - 1)
        require_array(stored.is_independent, "is_independent", (n_rows,), "b")
        (found,) = stored.rule.fuse(stored.evidence[:1], stored.familiarity[:1], ["probability"])
        require_array(found, "the stored rule", (None, rule.n_labels, rule.n_classes))
    if (typicality := fitted.typicality) is not None:
        require(fitted.from_folds is not None, "from_folds")
        n_rows = len(typicality.distance)
        require_array(typicality.distance, "distance", (n_rows, n_views))
        require_array(typicality.to_centres, "to_centres", (n_rows, n_views, None))
