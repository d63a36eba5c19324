"""Which members a model has, and how those of the folds make the final ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._common.threads import run_each
from .._features.samples import Samples
from .._features.splits import Split
from .._fusion.folds import ROWS_TO_REFIT, one_row_per_group
from .._fusion.rule import Agreement, Rule
from .._fusion.stored import StoredScores
from .._members.boosting import are_worth_their_time, fit_trees, tree_columns
from .._members.descent import Descent
from .._members.estimators import Estimator
from .._members.job import Progress
from .._members.member import Member
from .._members.networks import Networks
from .._members.recipes import sized_for
from .._members.settings import Candidate
from .._members.trees import Trees
from .._model import Model
from ._device import train
from ._parameters import Settings
from ._splits import Splits


class Trained(NamedTuple):
    """Models without checks or calibration."""

    by_fold: list[Model]
    final: Model
    progress: Progress | None  # of the networks that `history_` describes


class Ensemble:
    """It first fits the members that no candidate changes: a user's estimators, and the trees."""

    def __init__(self, splits: Splits, settings: Settings) -> None:
        self._splits, self._settings = splits, settings
        networks = sized_for(settings.networks, splits.whole.training)
        every = [*splits.by_fold, splits.whole]
        is_small = len(splits.whole.training) < ROWS_TO_REFIT
        self._is_averaged = bool(splits.by_fold) and is_small and splits.panel is None
        self._trained = splits.by_fold if self._is_averaged else every
        given = settings.estimators
        self._estimators = [
            [Estimator.fit(given[view], view, split.training, networks.seed) for view in given]
            for split in every
        ]
        self._trees = (
            fit_trees(self._trained, networks.seed, networks.n_jobs) if self._has_trees() else []
        )
        self._descent = Descent(
            self._trained, networks, list(given), partial(train, settings=networks)
        )

    def train(self, candidate: Candidate) -> Trained:
        """Add the networks and the linear model. It raises `Diverged` if they do."""
        shown = 0 if self._is_averaged else len(self._trained) - 1
        networks, progress = self._descent.networks(candidate, shown, self._validate)
        networks = [
            own + linear for own, linear in zip(networks, self._descent.linear, strict=True)
        ]
        by_fold = [
            self._model(split, [*self._estimators[i], *networks[i], *self._trees[i : i + 1]])
            for i, split in enumerate(self._splits.by_fold)
        ]
        final, trees = networks[-1], self._trees[-1:]
        if self._is_averaged:
            final = [Networks.mean_of(same) for same in zip(*networks, strict=True)]
            trees = trees and [Trees.mean_of(self._trees)]
        members = [*self._estimators[-1], *self._descent.in_few_directions(final), *trees]
        return Trained(by_fold, self._model(self._splits.whole, members), progress)

    def held_out_scores(self, trained: Trained, held_out: Samples) -> StoredScores:
        """Each fold's members answer its held-out rows, through the steps that new rows take."""
        was_trained = np.any([model.rule.view_was_trained for model in trained.by_fold], axis=0)
        rule = replace(trained.by_fold[0].rule, view_was_trained=was_trained)
        shape = len(held_out), rule.n_labels, rule.n_members, rule.n_classes
        evidence = np.empty(shape, np.float32)
        familiarity = np.empty((len(held_out), len(was_trained)), np.float32)
        by_fold = [split.held_out for split in self._splits.by_fold if split.held_out]

        def answer(fold: int) -> None:
            end = sum(map(len, by_fold[:fold]))
            for own in by_fold[fold].blocks():
                rows, end = slice(end, end + len(own)), end + len(own)
                found = trained.by_fold[fold].predict(
                    own.gather(), ["member_evidence", "familiarity"]
                )
                evidence[rows], familiarity[rows] = found.values()

        run_each(answer, range(len(by_fold)), self._settings.networks.n_jobs)
        is_independent = np.isin(np.arange(len(held_out)), one_row_per_group(held_out.groups))
        return StoredScores(rule, evidence, familiarity, held_out.codes, is_independent)

    def _has_trees(self) -> bool:
        wanted, networks = self._settings.trees, self._settings.networks
        if wanted != "auto":
            return bool(wanted) and all(
                len(tree_columns(own.features)) and len(own.training) > 1 for own in self._trained
            )
        if not (networks.is_calibrated and networks.joined_view):
            return False
        return all(are_worth_their_time(own.features, own.training) for own in self._trained)

    def _model(self, split: Split, members: Sequence[Member], for_pool: bool = True) -> Model:
        """`members` starts with one for each view, in any order. Only a pool can use parts."""
        rows, networks, scalers = split.training, self._settings.networks, split.features.scalers
        of_views = sorted(members[: len(scalers)], key=lambda own: own.views.start)
        is_agreed = self._settings.agreement and rows.target.is_exclusive
        joint = members[len(scalers) :]
        has_parts = (
            for_pool and networks.is_calibrated and len(self._trained[0].features.scalers) > 1
        )
        n_parts = sum(own.has_parts for own in joint) if has_parts else 0
        rule = Rule(
            view_was_trained=rows.present.sum(axis=0) > 0,
            n_members=len(members) + n_parts * len(scalers),
            n_labels=rows.target.n_labels,
            n_classes=rows.target.n_classes,
            fusion=networks.fusion,
            agreement=Agreement.of(rows) if is_agreed else None,
            members_per_view=1 + n_parts,
        )
        return Model(scalers, [*of_views, *joint], [], networks.activation, rule)

    def _validate(self, index: int, networks: Sequence[Networks]) -> dict[str, np.ndarray]:
        split = self._trained[index]
        assert split.validation is not None
        model = self._model(split, [*self._estimators[index], *networks], for_pool=False)
        return _validation_scores(model, split.validation)


def _validation_scores(model: Model, validation: Samples) -> dict[str, np.ndarray]:
    """Weighted means over the validation rows and their known labels, without calibration."""
    brier, (wrong, counted) = 0.0, np.zeros((2, 1 + len(model.scalers)))
    for block in validation.blocks():
        found = model.predict(block.gather(), ["probability", "view_probability"])
        probability = np.hstack([found["probability"][:, None], found["view_probability"]])
        codes, n_labels = block.codes.reshape(-1, 1), block.target.n_labels
        weight = block.weight.repeat(n_labels) * (codes[:, 0] >= 0)
        seen = np.pad(block.present, [(0, 0), (1, 0)], constant_values=True).repeat(n_labels, 0)
        is_true = codes == np.arange(probability.shape[2])
        brier = brier + weight @ np.square(probability[:, 0] - is_true).sum(1)
        wrong = wrong + weight @ (seen & (probability.argmax(2) != codes))
        counted = counted + weight @ seen
    errors = wrong / np.where(counted > 0, counted, np.nan)
    return {
        "validation_brier": np.asarray(brier / counted[0]),
        "validation_error": errors[0],
        "validation_view_error": errors[1:],
    }
