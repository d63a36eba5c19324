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
            "from_folds": _arrays_of(self.from_folds),
            "from_calibrate": None
            if guarantees.stored is self.from_folds
            else _arrays_of(guarantees.stored),
            "typicality": typicality
            and vars(typicality) | {"centres": [c._asdict() for c in typicality.centres]},
            "held_out_scores": self.held_out_scores,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        require_finite(state, "state", but=("history", "held_out_scores"))
        model, typicality = Model.from_state(state["model"]), state["typicality"]
        from_folds, from_calibrate = (
            state[name] and StoredScores(model.rule, **state[name])
            for name in ("from_folds", "from_calibrate")
        )
        true_scores = state["true_scores"] and TrueScores(**state["true_scores"])
        top_answers = state["top_answers"] and TopAnswers(**state["top_answers"])
        for stored in filter(None, (from_folds, from_calibrate)):
            require_array(stored.evidence, "evidence", (None,) * 4, low=0)
            require_array(stored.familiarity, "familiarity", (None, None), low=0, high=1)
        for check in model.checks:
            require_array(
                check.radii, "radii", (model.rule.n_classes,), low=np.finfo(np.float32).tiny
            )
            require(check.steepness >= 0, "steepness")
        return cls(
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


def _arrays_of(stored: StoredScores | None) -> dict[str, np.ndarray] | None:
    return stored and {k: v for k, v in stored.__getstate__().items() if k != "rule"}  # type: ignore[return-value]
