"""The calibrated fusion: how it is learnt from held-out evidence, and what it then computes.

There are S voices. A view's voice is all the members that read it alone, and a joint member, which
reads all views, is a voice by itself. Each has a calibrated log likelihood

    l_s = sum_(its members m) scale_m * log(alpha_m) + bias_s

and the answer is  log p = log(base rate) + sum_s exponent_s * l_s + constant.  A view's exponent is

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
_PRECISION_OF_SHARED, _PRECISION_OF_OWN, _PRECISION_OF_BIAS = 0.25, 4.0, 5.0
_PRECISION_OF_SCALE, _PRECISION_OF_JOINT = 0.5, 0.4
_FEWEST_ROWS = 5
# A part that hardly varies in the folds may vary more in the final model, so it is not magnified.
_LEAST_SPREAD_OF_PART = 0.5
# Chance alone gives a member about this much information, in nats over all rows.
LUCK = 3.0
_LUCK_PER_PART = 1.0  # for its scale, as in Akaike's criterion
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

    terms: np.ndarray  # (S, K, L, N): exponent_s * l_s
    exponents: np.ndarray  # (S, L, N)
    agreement: np.ndarray  # (V, L, N): under 1 where the other views contradict a view
    log_probability: np.ndarray  # (K, L, N)


@dataclass(frozen=True, eq=False)
class Pool:
    """The learnt fusion of V views and J joint members."""

    log_prior: np.ndarray  # (L, K), of the base rates
    view_was_trained: np.ndarray  # (V,) bool. The joint members need only these views
    scale: np.ndarray  # (M,)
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
    def blank(
        cls,
        n_labels: int,
        n_views: int,
        n_classes: int,
        members_per_view: int = 1,
        n_joint: int = 0,
    ) -> Self:
        """Zeros of the right shapes."""

        def zeros(*shape: int) -> np.ndarray:
            return np.zeros(shape, np.float32)

        return cls(
            log_prior=zeros(n_labels, n_classes),
            view_was_trained=np.ones(n_views, bool),
            scale=zeros(members_per_view * n_views + n_joint),
            bias=zeros(n_labels, n_views + n_joint, n_classes),
            overlap=zeros(n_views, n_views),
            joint_overlap=zeros(n_views),
            joint_exponent=zeros(n_joint),
            outlier_odds=0.0,
            log_strength=zeros(n_labels, n_views + 1),
            least_agreement=zeros(n_views),
        )

    @property
    def voices(self) -> np.ndarray:
        """(M,): that of each member."""
        n_views, n_joint = len(self.overlap), len(self.joint_exponent)
        return np.r_[np.arange(len(self.scale) - n_joint) % n_views, n_views : n_views + n_joint]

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
        scaled = _by_voice(self.voices, self.scale, evidence.log_alpha)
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
        """And the denominators of the views'. Any axes may follow that of the voices."""
        by_view, joint = weight.reshape(len(weight), -1), joint_weight.ravel()
        redundancy = 1 + self.overlap @ by_view + self.joint_overlap[:, None] * joint
        exponents = np.concatenate([by_view / redundancy, self.joint_exponent[:, None] * joint])
        return exponents.reshape(-1, *joint_weight.shape), redundancy.reshape(weight.shape)


class _Targets(NamedTuple):
    probability: np.ndarray  # (K, L, N): one-hot, smoothed towards the base rates
    weight: np.ndarray  # (L, N), or one such array per voice: 0 for an unknown label

    def loss(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (..., K, L, N) logits to the (...) summed log loss, and its gradient by them."""
        shifted = logits - logits.max(-3, keepdims=True)
        odds = np.exp(shifted)
        total = odds.sum(-3)
        losses = (
            np.log(total) - np.einsum("kln,...kln->...ln", self.probability, shifted)
        ) * self.weight
        odds *= (self.weight / total)[..., None, :, :]
        odds -= self.probability * self.weight[..., None, :, :]
        return losses.sum((-2, -1), dtype=np.float64), odds

    def take(self, rows: np.ndarray) -> "_Targets":
        return _Targets(*(values.take(rows, axis=-1) for values in self))


def fit_pool(
    evidence: Evidence,
    target: np.ndarray,
    weight: np.ndarray,
    *,
    base_rate: np.ndarray,
    view_was_trained: np.ndarray,
    members_per_view: int,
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
    n_joint = n_members - members_per_view * n_views
    pool = Pool.blank(n_labels, n_views, n_classes, members_per_view, n_joint)
    usable = [*evidence.present, *[evidence.present[view_was_trained].all(0)] * n_joint]
    by_voice = targets._replace(weight=targets.weight * np.array(usable)[:, None])
    scale, bias, information, per_row = _fit_voices(
        evidence.log_alpha, pool.voices, by_voice, prior
    )
    label_shares = targets.weight.sum(1) / max(targets.weight.sum(), 1e-30)
    information = (information - _LUCK_PER_PART * (np.bincount(pool.voices) - 1)).clip(min=0)
    strength = np.log1p(np.outer(label_shares, [*information[:n_views], information.max()])).clip(
        max=15
    )
    pool = replace(
        pool,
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


def _by_voice(voices: np.ndarray, scale: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From the members' (M, ...) values to each voice's sum of them, scaled."""
    mixing = (voices == np.arange(voices.max() + 1)[:, None]) * scale
    return (mixing @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _fit_voices(
    log_alpha: np.ndarray, voices: np.ndarray, targets: _Targets, prior: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Calibrate each voice as if it stood alone.

    Returns the members' scales, and each voice's (K, L) bias and by how many nats it lowers the log
    loss beyond luck: in all, and per row.
    """
    (n_members, n_classes, n_labels, _), n_voices = log_alpha.shape, len(targets.weight)
    weight, by_label = targets.weight[voices, None], targets.weight.sum(2)[:, None, :, None]
    is_counted = weight > 0
    mean = (log_alpha * weight).sum(3, keepdims=True) / by_label[voices].clip(min=1e-30)
    scores = (log_alpha - mean) * is_counted
    scores -= scores.mean(1, keepdims=True)
    count = n_classes * is_counted.sum((1, 2, 3))
    spread = np.sqrt(np.einsum("mkln,mkln->m", scores, scores) / count.clip(min=1))
    can_learn = (is_counted.any(2).sum((1, 2)) >= _FEWEST_ROWS) & (spread > 1e-6)
    is_part = np.arange(n_members) != np.unique(voices, return_index=True)[1][voices]
    least_spread = np.where(is_part, _LEAST_SPREAD_OF_PART, 1e-6)
    gain = (can_learn / spread.clip(min=least_spread)).astype(np.float32)
    scores *= gain[:, None, None, None]
    imbalance, total = prior - prior.mean(0), by_label.sum((1, 2, 3))
    of_offsets = np.r_[1, np.full(n_classes * n_labels, _PRECISION_OF_BIAS)]
    precision = np.r_[np.full(n_members, _PRECISION_OF_SCALE), np.tile(of_offsets, n_voices)]

    def parts(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes and offsets. Scores that vary more need a larger shift against rare classes."""
        own = x[n_members:].reshape(n_voices, -1, 1, 1)
        return x[:n_members], own[:, :1] * imbalance + own[:, 1:].reshape(n_voices, *prior.shape)

    def losses(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, offsets = parts(x)
        values, by_logits = targets.loss(_by_voice(voices, slope, scores) + (prior + offsets))
        by_bias = by_logits.sum(3).reshape(n_voices, -1)
        by_pair = by_logits.reshape(n_voices, -1) @ scores.reshape(n_members, -1).T
        by_offsets = np.column_stack([by_bias @ imbalance.ravel(), by_bias])
        return values, np.concatenate([by_pair[voices, np.arange(n_members)], by_offsets.ravel()])

    # Each step is about as long as its parameter is uncertain.
    shares = (np.exp(prior) * by_label).reshape(n_voices, -1)
    curvature = precision + np.r_[total[voices], np.column_stack([total, shares]).ravel()] / 8
    x = _minimise(losses, precision, curvature, n_positive=n_members)
    owners = np.r_[voices, np.arange(n_voices).repeat(len(of_offsets))]
    penalty = np.bincount(owners, precision * np.square(x)) / 2
    lowered = losses(np.zeros_like(x))[0] - losses(x)[0] - penalty - LUCK
    slope, offsets = parts(x)
    scale = slope * gain
    is_used = np.bincount(voices, scale) > 0
    information = lowered.clip(min=0) * is_used
    bias = (offsets * is_used[:, None, None, None] - _by_voice(voices, scale, mean))[..., 0]
    return scale, bias, information, information / total.clip(min=1e-30)


def _fit_overlaps(pool: Pool, evidence: Evidence, targets: _Targets, worth: np.ndarray) -> Pool:
    """Learn the exponents on the rows as they are, and again with views hidden."""
    n_views, n_joint = len(pool.overlap), len(pool.joint_exponent)
    likelihood, rng = pool._likelihood(evidence), np.random.default_rng(0)
    draws = rng.random(evidence.present.shape)
    shown = [draws >= 0, draws > draws.min(0), rng.random(draws.shape) < 0.6]
    shares = np.array([1, 0.5, 0.5][: 1 if n_views == 1 else 3], np.float32)
    by_pattern = [
        pool._weights(likelihood, evidence._replace(familiarity=evidence.familiarity * own))
        for own in shown[: len(shares)]
    ]
    # The patterns make one more axis, after the voices'.
    weight, joint_weight = (np.stack([own[i] for own in by_pattern], axis=1 - i) for i in (0, 1))
    targets = targets._replace(weight=shares[:, None, None] * targets.weight)
    # A voice repeats another as far as it knows more, so one that knows nothing does no harm.
    level = np.log(worth / max(worth.max(), 1e-9) + 1e-3).astype(np.float32) / 2
    views, joint = level[:n_views], level[n_views:]
    best_joint, is_other = joint.max(initial=-np.inf), 1 - np.eye(n_views, dtype=np.float32)

    def with_parameters(x: np.ndarray) -> Pool:
        repeats, repeated, by_joint = x[2 : 2 + 3 * n_views].reshape(3, -1)
        logs = (_LOG_OVERLAP + x[0]) + (repeats - views)[:, None] + (repeated + views)
        return replace(
            pool,
            overlap=np.exp(logs) * is_other,
            joint_overlap=np.exp(_LOG_JOINT_OVERLAP + x[1] + by_joint + best_joint - views),
            joint_exponent=np.exp(x[2 + 3 * n_views :] + joint) / (n_joint + 1),
        )

    def loss(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tried = with_parameters(x)
        exponents, redundancy = tried._exponents(weight, joint_weight)
        values, by_logits = targets.loss(
            pool._prior() + np.einsum("mpln,mkln->pkln", exponents, likelihood)
        )
        by_log_exponent = np.einsum("pkln,mkln->mpln", by_logits, likelihood) * exponents
        by_redundancy = (-by_log_exponent[:n_views] / redundancy).reshape(n_views, -1)
        by_pair = by_redundancy @ weight.reshape(n_views, -1).T * tried.overlap
        by_joint = by_redundancy @ joint_weight.ravel() * tried.joint_overlap
        own = by_log_exponent[n_views:].sum((1, 2, 3))
        shared = [by_pair.sum(), by_joint.sum()]
        return values, np.concatenate([shared, by_pair.sum(1), by_pair.sum(0), by_joint, own])

    precision = np.repeat(
        [_PRECISION_OF_SHARED, _PRECISION_OF_OWN, _PRECISION_OF_JOINT], [2, 3 * n_views, n_joint]
    )
    curvature = precision + targets.weight[0].sum() * worth.max() / 100
    pool = with_parameters(_minimise(loss, precision, curvature))
    agreements = [
        own.min(0)[rows] for own, rows in zip(by_pattern[0][2], evidence.present, strict=True)
    ]
    least = [np.quantile(own, _CONFLICT_QUANTILE) if own.size else 0 for own in agreements]
    return replace(
        pool, least_agreement=np.minimum(least, _MOST_CONFLICT_AGREEMENT).astype(np.float32)
    )


def _minimise(
    losses: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    precision: np.ndarray,
    curvature: np.ndarray,
    n_positive: int = 0,
) -> np.ndarray:
    """Of the losses plus a Gaussian penalty, with the first few parameters at 0 or more.

    `curvature` guesses each parameter's, for speed.
    """
    from scipy.optimize import Bounds, minimize

    unit = curvature**-0.5

    def penalised(steps: np.ndarray) -> tuple[float, np.ndarray]:
        x = steps * unit
        values, gradient = losses(x.clip(-20, 20).astype(np.float32))
        return values.sum() + precision @ x**2 / 2, (gradient + precision * x) * unit

    bounds = Bounds(np.where(np.arange(len(unit)) < n_positive, 0, -np.inf)) if n_positive else None
    options = {"maxiter": 50, "ftol": 1e-6, "gtol": 0.05}
    found = minimize(
        penalised, np.zeros(len(unit)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return (found.x * unit).clip(-20, 20).astype(np.float32)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    shifted = logits - logits.max(0)
    shifted -= np.log(np.exp(shifted).sum(0))
    return shifted
