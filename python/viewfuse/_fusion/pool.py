"""The calibrated fusion: how it is learnt from held-out evidence, and what it then computes.

Each member m (a view's own, or a joint one that reads all views) has a calibrated log likelihood

    l_m = scale_m * log(alpha_m) + bias_m

and the answer is  log p = log(base rate) + sum_m exponent_m * l_m + constant.  A view's exponent is

    weight_v / (1 + sum_u overlap[v, u] * weight_u + joint_overlap[v] * joint_weight)

so a view alone counts in full, and less for each other one that tells the same. Its weight is 0 if
it is missing or stuck, and falls if it is far from the training data or the others contradict it.

Every task has L labels of K classes here: a classifier has one label, and a label set two classes
per label. Rows come last in the arrays, since NumPy is slow to reduce a short last axis.
`take` keeps them last in memory too, which indexing does not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .. import _core

# The odds, before a look at the views, that one of them is unrelated to the sample's class.
OUTLIER_ODDS = 0.5
# The fit starts from these, and a penalty holds it near them where the rows are few.
_LOG_OVERLAP, _LOG_JOINT_OVERLAP = -1.0, 0.5
_PRECISION_OF_SHARED, _PRECISION_OF_OWN, _PRECISION_OF_BIAS = 0.25, 4.0, 20.0
_PRECISION_OF_SCALE = 0.5
_FEWEST_ROWS = 5
# Chance alone gives a member about this much information, in nats over all rows.
LUCK = 3.0
_MOST_VALUES = 2**21  # of the second stage's arrays
_CONFLICT_QUANTILE, _MOST_CONFLICT_AGREEMENT = 0.02, 0.1


class Evidence(NamedTuple):
    """What the members say of N rows."""

    log_alpha: np.ndarray  # (M, K, L, N)
    familiarity: (
        np.ndarray
    )  # (V, N): 1 near the training data, towards 0 far from it, 0 if it is left out

    @classmethod
    def by_rows(cls, evidence: np.ndarray, familiarity: np.ndarray) -> Self:
        """From (N, L, M, K) and (N, V) arrays."""
        log_alpha = np.log1p(evidence.transpose(2, 3, 1, 0), order="C")
        return cls(log_alpha, np.ascontiguousarray(familiarity.T))

    @property
    def present(self) -> np.ndarray:
        return self.familiarity > 0

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(values.take(rows, axis=-1) for values in self))


class Terms(NamedTuple):
    """The parts of the answers, for explanations and for finding conflicts."""

    terms: np.ndarray  # (M, K, L, N): exponent_m * l_m
    exponents: np.ndarray  # (M, L, N)
    agreement: np.ndarray  # (V, L, N): under 1 where the other views contradict a view
    log_probability: np.ndarray  # (K, L, N)


@dataclass(frozen=True, eq=False)
class Pool:
    """The learnt fusion of V views and J joint members."""

    log_prior: np.ndarray  # (L, K), of the base rates
    view_was_trained: np.ndarray  # (V,) bool. The joint members need only these views
    scale: np.ndarray  # (V + J,)
    bias: np.ndarray  # (L, V + J, K)
    overlap: np.ndarray  # (V, V)
    joint_overlap: np.ndarray  # (V,)
    joint_exponent: np.ndarray  # (J,), times joint_weight
    outlier_odds: float
    # (L, V + 1), for each view's opinion and the fused one. On familiar input, alpha is multiplied
    # by the exp of this. That leaves the probabilities alone, and lowers the uncertainty.
    log_strength: np.ndarray
    least_agreement: np.ndarray  # (V,): a view with less is said to be in conflict

    @classmethod
    def blank(cls, n_labels: int, n_views: int, n_members: int, n_classes: int) -> Self:
        """Zeros of the right shapes."""

        def zeros(*shape: int) -> np.ndarray:
            return np.zeros(shape, np.float32)

        return cls(
            log_prior=zeros(n_labels, n_classes),
            view_was_trained=np.ones(n_views, bool),
            scale=zeros(n_members),
            bias=zeros(n_labels, n_members, n_classes),
            overlap=zeros(n_views, n_views),
            joint_overlap=zeros(n_views),
            joint_exponent=zeros(n_members - n_views),
            outlier_odds=0.0,
            log_strength=zeros(n_labels, n_views + 1),
            least_agreement=zeros(n_views),
        )

    def to_engine(self) -> _core.Pool:
        return _core.Pool(
            log_prior=self.log_prior,
            scale=self.scale,
            bias=self.bias,
            overlap=self.overlap,
            joint_overlap=self.joint_overlap,
            joint_exponent=self.joint_exponent,
            log_strength=self.log_strength,
            outlier_odds=self.outlier_odds,
        )

    def apply(self, evidence: Evidence) -> Terms:
        likelihood = self._likelihood(evidence)
        weight, joint_weight, agreement = self._weights(likelihood, evidence)
        exponents = self._exponents(weight, joint_weight)[0]
        terms = exponents[:, None] * likelihood
        logs = _log_softmax(self._prior() + terms.sum(0))
        return Terms(terms, exponents, agreement, logs)

    def _prior(self) -> np.ndarray:
        return self.log_prior.T[..., None]

    def _least_familiarity(self, evidence: Evidence) -> np.ndarray:
        return evidence.familiarity[self.view_was_trained].min(0)

    def _likelihood(self, evidence: Evidence) -> np.ndarray:
        scaled = self.scale[:, None, None, None] * evidence.log_alpha
        return scaled + self.bias.transpose(1, 2, 0)[..., None]

    def _weights(self, likelihood: np.ndarray, evidence: Evidence) -> tuple[np.ndarray, ...]:
        """The views' (V, L, N) weights, the joint members' (L, N) weight, and the agreement."""
        present, familiarity = evidence.present[:, None], evidence.familiarity[:, None]
        each = likelihood[: len(present)] * familiarity[:, None]
        prior, together = self._prior(), each.sum(0)
        both = (_log_softmax(prior + own) + _log_softmax(prior + together - own) for own in each)
        agreement = np.stack([np.exp(logs - prior).sum(0) for logs in both]).clip(min=1e-30)
        count = present.sum(0, dtype=np.float32)
        odds = self.outlier_odds * (present & (count > 1)) / (count.clip(min=1) * agreement)
        all_sound = 1 / (1 + odds.sum(0))
        weight = familiarity * (1 - odds * all_sound).clip(min=0)
        return (
            weight.astype(np.float32),
            (all_sound * self._least_familiarity(evidence)).astype(np.float32),
            agreement,
        )

    def _exponents(
        self, weight: np.ndarray, joint_weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """And the (V, L, N) denominators of the views'."""
        redundancy = 1 + np.tensordot(self.overlap, weight, 1)
        redundancy += self.joint_overlap[:, None, None] * joint_weight
        return np.vstack(
            [weight / redundancy, self.joint_exponent[:, None, None] * joint_weight]
        ), redundancy


class _Targets(NamedTuple):
    probability: np.ndarray  # (K, L, N): one-hot, smoothed towards the base rates
    weight: np.ndarray  # (L, N): 0 for an unknown label

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed log loss, and its gradient by the logits."""
        logs = _log_softmax(logits)
        loss = -((self.probability * logs).sum(0) * self.weight).sum(dtype=np.float64)
        return float(loss), (np.exp(logs) - self.probability) * self.weight

    def take(self, rows: np.ndarray) -> "_Targets":
        return _Targets(*(values.take(rows, axis=-1) for values in self))


def fit_pool(
    evidence: Evidence,
    target: np.ndarray,
    weight: np.ndarray,
    *,
    base_rate: np.ndarray,
    view_was_trained: np.ndarray,
    agreement: bool,
) -> Pool:
    """Learn from evidence on rows that the members were not trained on.

    `target` is (N, L), and negative where a label is unknown. `weight` says how many independent
    rows each row is worth, against the penalties.
    """
    (n_members, n_classes, n_labels, n_rows), n_views = (
        evidence.log_alpha.shape,
        len(evidence.present),
    )
    prior = np.log(base_rate.T[..., None]).astype(np.float32)
    is_class = np.arange(n_classes)[:, None, None] == target.T
    smoothing = 1 / (n_rows + 1)  # so that rows which a member separates give it a finite scale
    targets = _Targets(
        probability=((1 - smoothing) * is_class + smoothing * np.exp(prior)).astype(np.float32),
        weight=(weight * (target.T >= 0)).astype(np.float32),
    )
    usable = [
        *evidence.present,
        *[evidence.present[view_was_trained].all(0)] * (n_members - n_views),
    ]
    members = [
        _fit_member(log_alpha.take(rows, axis=-1), targets.take(rows), prior)
        for log_alpha, rows in zip(evidence.log_alpha, map(np.flatnonzero, usable), strict=True)
    ]
    scale, bias, information, per_row = map(np.array, zip(*members, strict=True))
    label_shares = targets.weight.sum(1) / max(targets.weight.sum(), 1e-30)
    strength = np.log1p(np.outer(label_shares, [*information[:n_views], information.max()])).clip(
        max=15
    )
    pool = replace(
        Pool.blank(n_labels, n_views, n_members, n_classes),
        log_prior=prior[..., 0].T.copy(),
        view_was_trained=view_was_trained,
        scale=scale.astype(np.float32),
        bias=bias.transpose(2, 0, 1).astype(np.float32, order="C"),
        outlier_odds=OUTLIER_ODDS if agreement else 0.0,
        log_strength=strength.astype(np.float32),
    )
    most_rows = max(200, _MOST_VALUES // evidence.log_alpha[..., 0].size)
    chosen = np.random.default_rng(0).permutation(n_rows)[:most_rows]
    targets = targets.take(chosen)
    targets.weight[:] *= n_rows / len(chosen)
    return _fit_overlaps(pool, evidence.take(chosen), targets, per_row)


class _Member(NamedTuple):
    scale: float
    bias: np.ndarray  # (K, L)
    information: float  # by how many nats it lowers the summed log loss, beyond luck
    information_per_row: float


def _fit_member(log_alpha: np.ndarray, targets: _Targets, prior: np.ndarray) -> _Member:
    """Calibrate one member as if it stood alone."""
    n_classes, n_labels, n_rows = log_alpha.shape
    nothing = _Member(0.0, np.zeros((n_classes, n_labels)), 0.0, 0.0)
    if n_rows < _FEWEST_ROWS or not (total := float(targets.weight.sum())) > 0:
        return nothing
    by_label = targets.weight.sum(1, keepdims=True).clip(min=1e-30)
    mean = (log_alpha * targets.weight).sum(2, keepdims=True) / by_label
    scores = log_alpha - mean
    scores -= scores.mean(0)
    if not (spread := float(scores.std())) > 1e-6:
        return nothing
    scores /= spread
    imbalance = prior - prior.mean(0)
    precision = np.r_[_PRECISION_OF_SCALE, 1, np.full(n_classes * n_labels, _PRECISION_OF_BIAS)]

    def offsets(x: np.ndarray) -> np.ndarray:
        """Scores that vary more need a larger shift against the rare classes."""
        return x[1] * imbalance + x[2:].reshape(prior.shape)

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_logits = targets.loss(x[0] * scores + (prior + offsets(x)))
        by_bias = by_logits.sum(2, keepdims=True)
        return value, np.r_[
            np.vdot(by_logits, scores), np.vdot(by_bias, imbalance), by_bias.ravel()
        ]

    # Each step is about as long as its parameter is uncertain.
    curvature = precision + np.r_[total, total, (np.exp(prior) * by_label).ravel()] / 8
    x, value = _minimise(loss, np.zeros(len(precision)), precision, curvature)
    if x[0] <= 0:
        return nothing
    gain = max(targets.loss(np.broadcast_to(prior, scores.shape))[0] - value - LUCK, 0)
    scale = x[0] / spread
    return _Member(scale, (offsets(x) - scale * mean)[..., 0], gain, gain / total)


def _fit_overlaps(pool: Pool, evidence: Evidence, targets: _Targets, worth: np.ndarray) -> Pool:
    """Learn the exponents on the rows as they are, and again with views hidden."""
    n_views, n_joint = len(pool.overlap), len(pool.joint_exponent)
    likelihood, rng = pool._likelihood(evidence), np.random.default_rng(0)
    draws = rng.random(evidence.present.shape)
    shown = [draws >= 0, draws > draws.min(0), rng.random(draws.shape) < 0.6]
    shares = np.array([1, 0.5, 0.5][: 1 if n_views == 1 else 3], np.float32)
    patterns = [
        pool._weights(likelihood, evidence._replace(familiarity=evidence.familiarity * own))
        for own in shown[: len(shares)]
    ]
    # A member crowds out another as far as it knows more, so one that knows nothing does no harm.
    level = np.log(worth / max(worth.max(), 1e-9) + 1e-3) / 2
    views, joint = level[:n_views], level[n_views:]
    best_joint = joint.max(initial=-np.inf)

    def with_parameters(x: np.ndarray) -> Pool:
        repeats, repeated, by_joint, own = np.split(x[2:], n_views * np.arange(1, 4))
        logs = (_LOG_OVERLAP + x[0]) + (repeats - views)[:, None] + (repeated + views)
        return replace(
            pool,
            overlap=(np.exp(logs) * (1 - np.eye(n_views))).astype(np.float32),
            joint_overlap=np.exp(_LOG_JOINT_OVERLAP + x[1] + by_joint + best_joint - views).astype(
                np.float32
            ),
            joint_exponent=(np.exp(own + joint) / (n_joint + 1)).astype(np.float32),
        )

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        tried, total, gradient = with_parameters(x), 0.0, np.zeros(len(x))
        for share, (weight, joint_weight, _) in zip(shares, patterns, strict=False):
            exponents, redundancy = tried._exponents(weight, joint_weight)
            value, by_logits = targets.loss(
                pool._prior() + np.einsum("mln,mkln->kln", exponents, likelihood)
            )
            by_log_exponent = np.einsum("kln,mkln->mln", by_logits, likelihood) * exponents
            by_redundancy = -by_log_exponent[:n_views] / redundancy
            by_pair = np.tensordot(by_redundancy, weight, ((1, 2), (1, 2))) * tried.overlap
            by_joint = np.tensordot(by_redundancy, joint_weight, 2) * tried.joint_overlap
            own = by_log_exponent[n_views:].sum((1, 2))
            parts = [by_pair.sum(), by_joint.sum(), by_pair.sum(1), by_pair.sum(0), by_joint, own]
            total, gradient = total + float(share) * value, gradient + share * np.hstack(parts)
        return total, gradient

    precision = np.repeat([_PRECISION_OF_SHARED, _PRECISION_OF_OWN, 1], [2, 3 * n_views, n_joint])
    curvature = precision + targets.weight.sum() * worth.max() / 100
    pool = with_parameters(_minimise(loss, np.zeros(len(precision)), precision, curvature)[0])
    agreements = [
        own.min(0)[rows] for own, rows in zip(patterns[0][2], evidence.present, strict=True)
    ]
    least = [np.quantile(own, _CONFLICT_QUANTILE) if own.size else 0 for own in agreements]
    return replace(
        pool, least_agreement=np.minimum(least, _MOST_CONFLICT_AGREEMENT).astype(np.float32)
    )


def _minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    precision: np.ndarray,
    curvature: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Of the loss plus a Gaussian penalty. `curvature` guesses each parameter's, for speed."""
    from scipy.optimize import minimize

    unit = curvature**-0.5

    def penalised(steps: np.ndarray) -> tuple[float, np.ndarray]:
        x = steps * unit
        value, gradient = loss(x.astype(np.float32))
        return value + precision @ x**2 / 2, (gradient + precision * x) * unit

    bounds = np.c_[-20 / unit, 20 / unit] if len(start) < 200 else None
    options = {"maxiter": 50, "ftol": 1e-6, "gtol": 1e-2}
    found = minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.x * unit, float(found.fun)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    shifted = logits - logits.max(0)
    shifted -= np.log(np.exp(shifted).sum(0))
    return shifted
