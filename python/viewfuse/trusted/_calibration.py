"""A calibrated fit: networks on folds, and a fusion that is learnt from their held-out evidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._common.messages import warn
from .._common.threads import run_each
from .._evidential.options import LossOptions
from ._discount import Discount, fit_discount_on_folds
from ._folds import held_out_folds, independent_rows
from ._job import Job, Penalties, Progress
from ._model import Layer, Network
from ._planning import Candidate, Fitted, Plan, first_model, first_networks, label_offsets, per_row
from ._pooling import Evidence, Pool, base_rates, fit_pool
from ._samples import Samples
from ._scaling import Scaler
from ._scores import score_held_out

if TYPE_CHECKING:
    from ._base import BaseTrusted

FEWEST_VIEW_ROWS = 10
# With fewer rows, the folds' networks are averaged, which helps most where it costs least. With
# more, one set is trained on all rows, and predicts five times as fast.
_ROWS_TO_REFIT = 1000
_ROWS_TO_TRUST_THE_POOL = 1000  # with fewer, it would flatter the rows that it was learnt from
# Halfway up the range of the "exp" activation, so that the linear member is a softmax regression.
_LINEAR_BIAS = 5.0
_MOST_LINEAR_OUTPUTS = 256  # with more, it would cost as much as all the networks


@dataclass(frozen=True, eq=False)
class CalibratedPlan(Plan):
    folds: list[np.ndarray]  # (N,) masks of the rows that each holds out
    distances: list[np.ndarray]  # per view, of the held-out rows, fold after fold

    @classmethod
    def make(
        cls, settings: "BaseTrusted", training: Samples, validation: Samples | None, seed: int
    ) -> "CalibratedPlan":
        counts = training.present.sum(axis=0)
        is_rare = (counts > 0) & (counts < min(FEWEST_VIEW_ROWS, counts.max() / 2))
        if is_rare.any():
            training = training.without_views(is_rare)
        if len(training) > 1 and np.ptp(training.groups) == 0:
            warn(
                "All training rows are of one group, so the calibration holds out rows of that "
                "group. It may be too sure of other groups."
            )
            training = replace(training, groups=training.rows)
        model, folds = first_model(settings, training, seed), held_out_folds(training, seed)
        discounts: list[Discount] = []
        distances: list[np.ndarray] = []
        if settings.discount:
            discounts, distances = fit_discounts(
                training, folds, model.scalers, seed, settings.n_jobs
            )
        return cls(
            settings,
            training,
            validation,
            seed,
            replace(model, discounts=discounts),
            folds,
            distances,
        )

    def jobs(self, candidate: Candidate) -> list[Job]:
        """The networks of each fold, and then of the refit; then the linear members likewise."""
        row_sets = [self.training[~fold] for fold in self.folds] + [self.training] * self._refits
        jobs = [
            self._job(rows, candidate, first_networks(self.settings, rows, self.seed + 4 * index))
            for index, rows in enumerate(row_sets)
        ]
        if not self.settings.early_stopping:
            jobs = [
                job if job is jobs[self._shown] else replace(job, validate=None) for job in jobs
            ]
        outputs = self.training.n_labels * self.training.n_classes
        has_linear = self.settings.joined_view and outputs <= _MOST_LINEAR_OUTPUTS
        return jobs + [_linear_job(job) for job in jobs if has_linear]

    def finish(self, progress: Sequence[Progress], *, is_final: bool = True) -> Fitted:
        n_sets = len(self.folds) + self._refits
        sets = [
            [own for each in progress[i::n_sets] for own in each.networks] for i in range(n_sets)
        ]

        def answer(fold: int) -> list[dict[str, np.ndarray]]:
            members = [[network] for network in sets[fold]]
            model = replace(self.model, members=members, discounts=[], agreement=None)
            blocks = self.training[self.folds[fold]].blocks()
            return [model.predict(block.gather(), ["log_alpha"]) for block in blocks]

        answers = run_each(answer, range(len(self.folds)), self.settings.n_jobs)
        log_alpha = np.concatenate([block["log_alpha"] for fold in answers for block in fold])
        fusion = LearntFusion.fit(
            self.training,
            self.folds,
            log_alpha,
            self.model.discounts,
            self.distances,
            self.settings.agreement,
        )
        members = (
            [[own] for own in sets[-1]]
            if self._refits
            else list(map(_averaged, zip(*sets, strict=True)))
        )
        model = replace(self.model, members=members, agreement=None, pool=fusion.pool)
        probability, uncertainty = fusion.held_out_answers(self.settings.n_jobs, may_refit=is_final)
        return Fitted(
            model=model,
            progress=progress[self._shown],
            held_out=(probability, fusion.rows),
            held_out_scores=score_held_out(probability, uncertainty, fusion.rows, fusion.base_rate),
        )

    def _default_epochs(self, n_batches: int) -> int:
        """Calibration makes up for a shorter training, except where the classes are many."""
        steps = min(max(200, 6 * self.training.n_classes), 400)
        return max(20, math.ceil(steps / n_batches))

    @property
    def _refits(self) -> bool:
        return len(self.training) >= _ROWS_TO_REFIT

    @property
    def _shown(self) -> int:
        """The job whose history the user sees."""
        return len(self.folds) if self._refits else 0


@dataclass(frozen=True, eq=False)
class LearntFusion:
    """The pool of a calibrated fit, with what it was learnt from."""

    rows: Samples  # the held-out ones, fold after fold
    fold_of_row: np.ndarray
    evidence: Evidence
    base_rate: np.ndarray
    learn: Callable[[Evidence, Samples], Pool]
    pool: Pool

    @classmethod
    def fit(
        cls,
        training: Samples,
        folds: Sequence[np.ndarray],
        log_alpha: np.ndarray,
        discounts: Sequence[Discount],
        distances: Sequence[np.ndarray],
        agreement: bool,
    ) -> "LearntFusion":
        """`log_alpha` is (held-out rows * labels, members, K), fold after fold."""
        fold_of_row, positions = np.nonzero(folds)
        rows = training[positions]
        nearness = rows.present.astype(np.float32)
        named_class = log_alpha[:: training.n_labels].argmax(axis=2)
        for view, (discount, distance) in enumerate(zip(discounts, distances, strict=True)):
            nearness[:, view] *= discount.factor(distance, named_class[:, view])
        evidence = Evidence.by_rows(log_alpha, nearness)
        base_rate = base_rates(_by_label(training), training.weight, training.n_classes)
        learn = partial(
            _fit_pool,
            base_rate=base_rate,
            view_was_trained=training.present.any(axis=0),
            agreement=agreement,
        )
        return cls(rows, fold_of_row, evidence, base_rate, learn, learn(evidence, rows))

    def held_out_answers(
        self, n_jobs: int | None, *, may_refit: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (rows * labels, K) probabilities and (rows * labels,) uncertainties.

        Where the rows are few, each fold is answered by a pool that is learnt from the others.
        """
        n_folds = self.fold_of_row.max() + 1
        is_small = independent_rows(self.rows) < _ROWS_TO_TRUST_THE_POOL

        def answer(fold: int) -> tuple[np.ndarray, np.ndarray]:
            pool, others = self.pool, np.flatnonzero(self.fold_of_row != fold)
            if may_refit and is_small and n_folds > 1:
                pool = self.learn(self.evidence.take(others), self.rows[others])
            pooled = pool.apply(self.evidence.take(np.flatnonzero(self.fold_of_row == fold)))
            probability = np.exp(pooled.log_probability).T.reshape(-1, self.rows.n_classes)
            return probability, pooled.uncertainty.T.ravel()

        probability, uncertainty = zip(*run_each(answer, range(n_folds), n_jobs), strict=True)
        return np.concatenate(probability), np.concatenate(uncertainty)


def fit_discounts(
    training: Samples,
    folds: Sequence[np.ndarray],
    scalers: Sequence[Scaler],
    seed: int,
    n_jobs: int | None,
) -> tuple[list[Discount], list[np.ndarray]]:
    """Each view's discount, and its distances on the held-out rows."""
    held_out = [training[fold] for fold in folds]

    def fit_view(view: int) -> tuple[Discount, np.ndarray]:
        return fit_discount_on_folds(
            training, held_out, view, scalers[view], np.random.default_rng([seed, view])
        )

    found = run_each(fit_view, range(len(scalers)), n_jobs)
    return [discount for discount, _ in found], [distance for _, distance in found]


def _fit_pool(evidence: Evidence, rows: Samples, **options: Any) -> Pool:
    weight = rows.weight * (independent_rows(rows) / rows.weight.sum())
    return fit_pool(evidence, _by_label(rows), weight, **options)


def _by_label(rows: Samples) -> np.ndarray:
    return rows.target.reshape(len(rows), -1)


def _linear_job(job: Job) -> Job:
    """A logistic regression on all features, which often beats the networks on few or noisy rows.

    Its penalty is that of a prior under which the logits vary by about 2, however wide the input.
    """
    width, outputs = sum(job.training.views.widths), job.networks[0].layer_sizes[-1]
    variance = max(sum(scaler.total_variance for scaler in job.scalers), 1e-6)
    biases = np.full(outputs, _LINEAR_BIAS, np.float32)
    if job.training.target.ndim == 2:
        offsets = label_offsets(job.training)[0].reshape(-1, 2)
        biases += (offsets - offsets.mean(axis=1, keepdims=True)).ravel()
    layer = Layer(np.zeros((width, outputs), np.float32), biases)
    recipe = replace(
        job.recipe,
        loss=LossOptions(activation=job.recipe.loss.activation, loss="log", reduction="none"),
        view_loss_weight=0.0,
        kl_weight=0.0,
        dropout=0.0,
        cosine_decay=True,
        penalties=Penalties(0, output_weights=variance / 2 * per_row(len(job.training)), biases=0),
        patience=None,
    )
    return replace(
        job,
        networks=[Network(range(len(job.scalers)), [layer], layer_norm=False)],
        recipe=recipe,
        learning_rate=min(0.05, 4 / variance),
        consistency_weight=0.0,
        feature_dropout=np.zeros_like(job.feature_dropout),
        validate=None,
    )


def _averaged(networks: Sequence[Network]) -> list[Network]:
    """A member takes the mean of its networks' logits. For linear ones, that is one network."""
    if len(networks[0].layers) > 1:
        return list(networks)
    arrays = zip(*(network.layers[0] for network in networks), strict=True)
    return [replace(networks[0], layers=[Layer(*(np.mean(same, axis=0) for same in arrays))])]
