"""The steps of a fit, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._common.threads import run_each
from .._features.samples import Samples
from .._fusion import calibration
from .._fusion.blanks import most_blanks
from .._fusion.checks import FEWEST_ROWS, Placed, ViewCheck, fit_check
from .._fusion.folds import Folds
from .._fusion.guarantees import Guarantees
from .._fusion.scores import score_held_out
from .._fusion.typicality import Typicality
from .._members.descent import Diverged
from .._members.settings import Candidate
from ._ensemble import Ensemble
from ._parameters import Settings
from ._splits import Splits
from ._state import Fitted


def fit_models(
    samples: Samples,
    validation: Samples | None,
    settings: Settings,
    candidates: Sequence[Candidate],
) -> Iterator[Fitted | Diverged]:
    """One fit for each candidate. They share all that comes before the networks."""
    is_calibrated, n_jobs = settings.networks.is_calibrated, settings.networks.n_jobs

    # 1. Cut the folds, scale the views, and select any panel.
    has_checks = is_calibrated or (settings.discount and len(samples) >= FEWEST_ROWS)
    folds = Folds.of(samples, settings.fold_seed) if has_checks else None
    splits = Splits.of(samples, validation, folds if is_calibrated else None, settings)
    rows, views = splits.whole.training, splits.kept_views

    # 2. Learn what each view's training data looks like.
    checks, placed = _fit_checks(splits, folds, settings) if folds else ([], [])
    blanks = most_blanks(rows, splits.input_columns)

    # 3. Fit the members: for each fold, and for all rows.
    ensemble = Ensemble(splits, settings)
    for candidate in candidates:
        try:
            trained = ensemble.train(candidate)
        except Diverged as error:
            yield error
            continue
        fitted = Fitted(
            model=replace(trained.final, checks=checks),
            most_blanks=blanks,
            panel=splits.panel,
            history=trained.progress.history if trained.progress else {},
            n_epochs=trained.progress.n_epochs if trained.progress else 0,
        )
        if not (folds and is_calibrated):
            yield fitted
            continue

        # 4. Learn the fusion from the members' evidence on the held-out rows.
        held_out, prior = samples[folds.held_out], samples.prior()
        distance = calibration.held_out_distances(placed, folds)
        scores = ensemble.held_out_scores(trained, held_out)
        scores = calibration.discount_far_views(scores, views, checks, distance)
        scores = calibration.calibrated(scores, held_out, prior, settings.agreement)
        probability, uncertainty = calibration.held_out_answers(scores, held_out, folds, n_jobs)
        if len(views) < len(settings.scalings):  # the panel has left some out
            scores = calibration.calibrated(
                scores.of_views(views), held_out, prior, settings.agreement
            )

        # 5. Keep what sets, bounds and typicality rest on.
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


def _fit_checks(
    splits: Splits, folds: Folds, settings: Settings
) -> tuple[list[ViewCheck], list[list[Placed]]]:
    """Typicality needs their distances even where `discount` is off."""
    rows, scalers = splits.whole.training, splits.whole.features.scalers

    def fit_view(view: int) -> tuple[ViewCheck, list[Placed]]:
        return fit_check(
            rows, folds, view, scalers[view], settings.scalings[splits.kept_views[view]]
        )

    checks, placed = zip(
        *run_each(fit_view, range(len(scalers)), settings.networks.n_jobs), strict=True
    )
    return [own if settings.discount else own.without_effect() for own in checks], list(placed)
