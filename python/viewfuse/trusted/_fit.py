"""The steps of a fit, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._common.progress import counter
from .._common.threads import run_each
from .._features.panel import N_HALVES, Panel, restricted
from .._features.samples import Samples
from .._features.splits import Features, Split
from .._fusion import calibration
from .._fusion.blanks import most_blanks
from .._fusion.checks import fit_check
from .._fusion.folds import ROWS_TO_REFIT, Folds, one_row_per_group
from .._fusion.guarantees import Guarantees
from .._fusion.rule import Agreement, Rule
from .._fusion.scores import score_held_out
from .._fusion.stored import StoredScores
from .._fusion.typicality import Typicality
from .._members.boosting import are_worth_their_time, fit_trees, tree_columns
from .._members.descent import Descent, Diverged
from .._members.estimators import Estimator
from .._members.member import Member
from .._members.networks import Networks
from .._members.settings import Candidate, NetworkSettings
from .._members.trees import Trees
from .._model import Model
from ._device import train
from ._state import Fitted

_FEWEST_ROWS_TO_CHECK = 10


@dataclass(frozen=True, kw_only=True)
class Settings:
    networks: NetworkSettings
    scalings: list[str | None]  # by view
    estimators: dict[int, Any]  # by view
    input_columns: np.ndarray  # for each encoded column
    trees: bool | str
    discount: bool
    agreement: bool
    panel_size: int | None
    fold_seed: int | None  # None unless the user gave groups


def fit_models(
    samples: Samples,
    validation: Samples | None,
    settings: Settings,
    candidates: Sequence[Candidate],
) -> Iterator[Fitted | Diverged]:
    """One fit for each candidate. They share all that comes before the networks."""
    networks, n_jobs, is_calibrated = (
        settings.networks,
        settings.networks.n_jobs,
        settings.networks.is_calibrated,
    )

    # 1. Folds, scaling and any panel. Each split trains its own members, and the last has all rows.
    has_checks = is_calibrated or (settings.discount and len(samples) >= _FEWEST_ROWS_TO_CHECK)
    folds = Folds.of(samples, settings.fold_seed) if has_checks else None
    splits, panel, kept_views = _splits(
        samples, validation, folds if is_calibrated else None, settings
    )
    whole = splits[-1]
    scalers, rows = whole.features.scalers, whole.training
    is_averaged = is_calibrated and len(samples) < ROWS_TO_REFIT and panel is None
    trained = splits[:-1] if is_averaged else splits

    # 2. What each view's training data looks like.
    checks, placed = [], []
    if folds:
        scalings = [settings.scalings[view] for view in kept_views]
        found = run_each(
            lambda v: fit_check(rows, folds, v, scalers[v], scalings[v]),
            range(len(scalers)),
            n_jobs,
        )
        checks = [check if settings.discount else check.without_effect() for check, _ in found]
        placed = [own for _, own in found]
    columns = settings.input_columns
    blanks = most_blanks(
        rows, columns if panel is None else columns[np.isin(columns, panel.positions)]
    )

    # 3. The members that no candidate changes: the user's estimators and the trees.
    others: list[list[Member]] = [
        [
            Estimator.fit(own, view, split.training, networks.seed)
            for view, own in settings.estimators.items()
        ]
        for split in splits
    ]
    trees = fit_trees(trained, networks.seed, n_jobs) if _has_trees(trained, settings) else []
    descent = Descent(
        trained, networks, list(settings.estimators), partial(train, settings=networks)
    )

    def validate(index: int, own: Sequence[Networks]) -> dict[str, np.ndarray]:
        return _validation_scores(
            _model(trained[index], [*others[index], *own], settings), trained[index]
        )

    for candidate in candidates:
        # 4. The networks and the linear member.
        try:
            by_split, progress = descent.networks(
                candidate, 0 if is_averaged else len(trained) - 1, validate
            )
            by_split = [own + linear for own, linear in zip(by_split, descent.linear, strict=True)]
        except Diverged as error:
            yield error
            continue
        final = (
            [Networks.mean_of(same) for same in zip(*by_split, strict=True)]
            if is_averaged
            else by_split[-1]
        )
        final_trees = [Trees.mean_of(trees)] if trees and is_averaged else trees[-1:]
        model = _model(whole, [*others[-1], *descent.for_release(final), *final_trees], settings)
        fitted = Fitted(
            model=replace(model, checks=checks),
            most_blanks=blanks,
            panel=panel,
            history=progress.history if progress else {},
            n_epochs=progress.n_epochs if progress else 0,
        )
        if not (folds and is_calibrated):
            yield fitted
            continue

        # 5. Each fold's members answer its held-out rows, and the fusion is learnt from that.
        held_out, prior = samples[folds.held_out], samples.prior()
        models = [
            _model(split, [*others[i], *by_split[i], *trees[i : i + 1]], settings)
            for i, split in enumerate(splits[:-1])
        ]
        scores = _held_out_scores(models, splits[:-1], held_out, n_jobs)
        distance = calibration.held_out_distances(placed, folds)
        scores = calibration.discount_far_views(scores, kept_views, checks, distance)
        scores = calibration.calibrated(scores, held_out, prior, settings.agreement)
        probability, uncertainty = calibration.held_out_answers(scores, held_out, folds, n_jobs)
        if len(kept_views) < len(settings.scalings):
            scores = calibration.calibrated(
                scores.of_views(kept_views), held_out, prior, settings.agreement
            )

        # 6. What sets, bounds and typicality rest on.
        guarantees = Guarantees.of(samples.target, probability, scores, scores.familiarity == 1)
        yield replace(
            fitted,
            model=replace(fitted.model, rule=scores.rule),
            guarantees=guarantees,
            from_folds=guarantees.stored,
            typicality=Typicality.fit(rows, folds, placed, distance, scores.rows_to_keep()),
            held_out_scores=score_held_out(probability, uncertainty, held_out, prior),
            held_out=(folds.held_out, probability),
        )


def _splits(
    samples: Samples, validation: Samples | None, folds: Folds | None, settings: Settings
) -> tuple[list[Split], Panel | None, np.ndarray]:
    """Also returns the final panel, and the numbers of the views that the final model reads."""
    networks, size = settings.networks, settings.panel_size
    features = Features.fit(
        samples, settings.scalings, networks.compact_wide_views, networks.n_jobs
    )
    splits = [
        Split(features, samples[fitted], samples[held], validation) for fitted, held in folds or ()
    ]
    splits.append(Split(features, samples, None, validation))
    if size is None:
        return splits, None, np.arange(len(settings.scalings))

    # Each fold selects its own panel, or its held-out rows would have had a part in the choice.
    # It keeps every view, so that all folds have the same members.
    with counter(N_HALVES * len(splits), "half-sample", networks.verbose) as count:
        for index, split in enumerate(splits):
            panel = Panel.select(
                features, split.training, settings.input_columns, size, networks.seed, count
            )
            columns, is_fold = (
                panel.columns_by_view(settings.input_columns, samples.views.widths),
                split.held_out is not None,
            )
            kept_views = np.flatnonzero([len(own) or is_fold for own in columns])
            whole = samples.on(restricted(samples.views, columns, is_fold))
            scalings = [settings.scalings[view] for view in kept_views]
            splits[index] = Split(
                Features.fit(whole, scalings, networks.compact_wide_views, 1),
                split.training.on(whole.views),
                split.held_out and split.held_out.on(whole.views),
                validation and validation.on(restricted(validation.views, columns, is_fold)),
            )
    return splits, panel, kept_views


def _has_trees(splits: Sequence[Split], settings: Settings) -> bool:
    if settings.trees == "auto":
        is_wanted = settings.networks.is_calibrated and settings.networks.joined_view
        return is_wanted and all(are_worth_their_time(own.features, own.training) for own in splits)
    return bool(settings.trees) and all(len(tree_columns(own.features)) for own in splits)


def _model(split: Split, members: Sequence[Member], settings: Settings) -> Model:
    """Without checks or calibration. The first member of each single view is that view's."""
    rows, networks, n_views = split.training, settings.networks, len(split.features.scalers)
    ordered = sorted(members[:n_views], key=lambda own: own.views.start) + list(members[n_views:])
    is_agreed = settings.agreement and rows.target.is_exclusive
    rule = Rule(
        view_was_trained=rows.present.any(axis=0),
        n_members=len(members),
        n_labels=rows.target.n_labels,
        n_classes=rows.target.n_classes,
        fusion=networks.fusion,
        agreement=Agreement.of(rows) if is_agreed else None,
    )
    return Model(split.features.scalers, ordered, [], networks.activation, rule)


def _held_out_scores(
    models: Sequence[Model], splits: Sequence[Split], held_out: Samples, n_jobs: int | None
) -> StoredScores:
    def answer(fold: int) -> list[dict[str, np.ndarray]]:
        rows = splits[fold].held_out
        assert rows is not None
        return [
            models[fold].predict(own.gather(), ["member_evidence", "familiarity"])
            for own in rows.blocks()
        ]

    found = [
        block.values() for fold in run_each(answer, range(len(models)), n_jobs) for block in fold
    ]
    evidence, familiarity = map(np.concatenate, zip(*found, strict=True))
    trained = np.any([model.rule.view_was_trained for model in models], axis=0)
    is_independent = np.isin(np.arange(len(held_out)), one_row_per_group(held_out.groups))
    rule = replace(models[0].rule, view_was_trained=trained)
    return StoredScores(rule, evidence, familiarity, held_out.codes, is_independent)


def _validation_scores(model: Model, split: Split) -> dict[str, np.ndarray]:
    """Weighted means over the validation rows and their known labels, without calibration."""
    assert split.validation is not None
    brier, (wrong, counted) = 0.0, np.zeros((2, 1 + len(model.scalers)))
    for block in split.validation.blocks():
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
