"""Learn boosted trees with LightGBM. The folds' boosters stop together, on their held-out rows."""

import re
import threading
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from .._common.threads import run_each
from .._data.views import Matrix, side_by_side, spans, spread_rows
from .._features.samples import Samples
from .._features.splits import Features, Split
from .._targets import Target
from .trees import Trees

_MOST_ROUNDS, _ROUNDS_PER_TURN, _PATIENCE = 300, 5, 10
_SMALL, _LARGE = 800, 4000  # rows
# A round costs one tree per output, and a tree a pass over the columns that it may use.
_MOST_COLUMNS_PER_ROUND = 400
_FEWEST_ROWS, _ROWS_PER_TREE = 30, 40_000
_FEWEST_SCREENED = 256
_NAN_IS_MISSING, _DEFAULT_IS_LEFT = 8, 2  # bits of LightGBM's decision_type
_this_thread = threading.local()


def are_worth_their_time(features: Features, samples: Samples) -> bool:
    width = min(len(tree_columns(features)), max(_FEWEST_SCREENED, len(samples)))
    per_round = len(_outputs(samples.target)) * width * _column_share(width)
    return len(samples) >= _FEWEST_ROWS and 0 < per_round <= _MOST_COLUMNS_PER_ROUND


def tree_columns(features: Features) -> np.ndarray:
    """Among all columns. Of a sparse view, only those that are hardly ever zero."""
    is_read = [
        np.full(len(own.fill), not own.is_sparse)
        | (own.ranks is not None and own.ranks.is_graded > 0)
        for own in features.scalers
    ]
    return np.flatnonzero(np.concatenate(is_read))


def fit_trees(splits: Sequence[Split], seed: int, n_jobs: int | None) -> list[Trees]:
    """A split of all rows comes last. It starts once the folds' boosters are freed."""
    n_rows, folds = len(splits[-1].training), [split for split in splits if split.held_out]
    found, n_rounds = _fit_together(folds, n_rows, seed, n_jobs)
    for split in splits[len(folds) :]:
        whole = _Booster(split, n_rows, seed ^ len(folds))
        whole.advance(round(n_rounds * (1 + 0.5 / len(folds))))
        found.append(whole.trees(-1))
    return found


def _fit_together(
    folds: Sequence[Split], n_rows: int, seed: int, n_jobs: int | None
) -> tuple[list[Trees], int]:
    boosters = run_each(lambda i: _Booster(folds[i], n_rows, seed ^ i), range(len(folds)), n_jobs)
    losses = np.zeros(0)
    while len(losses) < _MOST_ROUNDS and (
        not len(losses) or len(losses) - losses.argmin() <= _PATIENCE
    ):
        turn = run_each(lambda own: own.advance(_ROUNDS_PER_TURN), boosters, n_jobs)
        losses = np.r_[losses, np.sum(turn, axis=0)]
    n_rounds = max(int(losses.argmin()) + 1, _PATIENCE)
    return [own.trees(n_rounds) for own in boosters], n_rounds


def _column_share(width: int) -> float:
    return min(3 / max(width, 1) ** 0.5, 0.7)


def _settings(n_outputs: int, width: int, n_rows: int, seed: int) -> dict[str, Any]:
    is_small = n_rows < _SMALL
    return {
        "objective": "none",
        "metric": "none",
        "num_class": n_outputs,
        # Small steps pay only where the rows are few and yet no folds are averaged.
        "learning_rate": 0.07 if n_outputs == 1 and _SMALL <= n_rows < _LARGE else 0.15,
        "num_leaves": 6 if is_small else 8 if n_rows < _LARGE else 15,
        "min_data_in_leaf": 5 if is_small else 20,
        "extra_trees": is_small,  # on few rows, random thresholds do better than fitted ones
        "feature_fraction": _column_share(width),
        "bagging_fraction": float(np.clip(_ROWS_PER_TREE / n_rows, 0.2, 0.8)),
        "bagging_freq": 1,
        "lambda_l2": 1.0,
        "max_bin": 31 if is_small else 63,
        "bin_construct_sample_cnt": 20_000,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,  # so that no OpenMP thread starts, which a forked child would wait for
        "seed": seed,
        "verbose": -1,
    }


def _silence_this_thread() -> None:
    """LightGBM keeps a log level for each thread, and sets it only when it reads settings."""
    import lightgbm

    if not hasattr(_this_thread, "is_silent"):
        lightgbm.Dataset(np.zeros((1, 1)), params={"verbose": -1, "num_threads": 1}).construct()
        _this_thread.is_silent = True


def _screened(split: Split) -> np.ndarray:
    """The trees' columns. Of more than there are rows, those that say the most by themselves."""
    features, rows = split.features, split.training
    columns, most = tree_columns(features), max(_FEWEST_SCREENED, len(rows))
    if len(columns) <= most:
        return columns
    truth = rows.centred_truth()
    truth = (truth * rows.weight[:, None] / (truth.std(axis=0) + 1e-9)).astype(np.float32)
    scaled, strength = features.for_training, []
    for matrix, scaler in zip(scaled.views.matrices, scaled.scalers, strict=True):
        x = scaler.transform(matrix, rows.rows)
        variance = (x * x).mean(axis=0) - x.mean(axis=0) ** 2
        strength.append(np.abs(x.T @ truth).max(axis=1) / np.sqrt(variance.clip(min=1e-12)))
    return columns[np.sort(np.argsort(-np.concatenate(strength)[columns], kind="stable")[:most])]


def _table(rows: Samples, columns: np.ndarray) -> Any:
    """For LightGBM, which takes dense rows in blocks, and so spares a second copy of them."""
    blocks = [_raw_columns(block, columns) for block in rows.blocks()]
    return sparse.csr_matrix(sparse.vstack(blocks)) if sparse.issparse(blocks[0]) else blocks


def _raw_columns(rows: Samples, columns: np.ndarray) -> Matrix:
    """With NaN for a blank and in a missing view, however that is stored."""
    parts = []
    for view, span in enumerate(spans(rows.views.widths)):
        if len(own := columns[(span.start <= columns) & (columns < span.stop)] - span.start):
            present = np.flatnonzero(rows.present[:, view])
            part = rows.views.matrices[view][rows.rows[present]][:, own]
            parts.append(spread_rows(part, present, len(rows)))
    return side_by_side(parts)


def _outputs(target: Target) -> np.ndarray:
    """Those that get trees. Of two classes, only the second needs a score."""
    every = np.arange(target.n_labels * target.n_classes)
    return every[1::2] if target.n_classes == 2 else every


class _Loss:
    """The log loss of some rows, as a function of the scores that the trees add to the prior."""

    def __init__(self, samples: Samples, prior: np.ndarray) -> None:
        self._is_binary = samples.target.n_classes == 2
        logs = np.log(prior).astype(np.float32)
        self._start = (logs[:, 1] - logs[:, 0] if self._is_binary else logs[0])[:, None]
        labels, classes = np.divmod(_outputs(samples.target), samples.target.n_classes)
        codes = samples.codes.T[labels]  # (outputs, N), as every array here
        self._truth = (codes == classes[:, None]).astype(np.float32)
        self._weight = ((codes >= 0) * (samples.weight / samples.weight.mean())).astype(np.float32)

    def slopes(self, scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature."""
        p = self._probability(scores)
        gradient, curvature = (p - self._truth) * self._weight, p * (1 - p) * self._weight
        if not self._is_binary:
            curvature *= len(p) / (len(p) - 1)
        return gradient.T.reshape(scores.shape), curvature.T.reshape(scores.shape)

    def value(self, scores: np.ndarray, _: Any) -> tuple[str, float, bool]:
        p = self._probability(scores)
        of_truth = 1 - np.abs(p - self._truth) if self._is_binary else (p * self._truth).sum(axis=0)
        weight = self._weight if self._is_binary else self._weight[0]
        return "loss", -float(np.vdot(weight, np.log(of_truth + 1e-6))), False

    def _probability(self, scores: np.ndarray) -> np.ndarray:
        logits = scores.T.astype(np.float32) + self._start
        if self._is_binary:
            return 0.5 + 0.5 * np.tanh(logits / 2)
        odds = np.exp(logits - logits.max(axis=0))
        return odds / odds.sum(axis=0)


class _Booster:
    def __init__(self, split: Split, n_rows: int, seed: int) -> None:
        import lightgbm

        self._split, self._columns, prior = split, _screened(split), split.training.prior()
        self._loss = _Loss(split.training, prior)
        settings = _settings(len(_outputs(split.training.target)), len(self._columns), n_rows, seed)
        training = lightgbm.Dataset(_table(split.training, self._columns), params=settings)
        self._booster = lightgbm.Booster(settings, training)
        self._can_split = any(map(training.feature_num_bin, range(training.num_feature())))
        if split.held_out:
            self._held_out_loss = _Loss(split.held_out, prior)
            held_out = training.create_valid(_table(split.held_out, self._columns), params=settings)
            self._booster.add_valid(held_out, "held out")

    def advance(self, n_rounds: int) -> list[float]:
        """Returns the held-out loss after each round, if there are such rows."""
        _silence_this_thread()
        losses = []
        for _ in range(n_rounds):
            if self._can_split:
                self._booster.update(fobj=self._loss.slopes)
            if self._split.held_out:
                losses.append(self._booster.eval_valid(self._held_out_loss.value)[0][2])
        return losses

    def trees(self, n_rounds: int) -> Trees:
        """LightGBM's text format numbers a tree's forks from 0, and its leaves from -1 down."""
        text = self._booster.model_to_string(num_iteration=n_rounds).partition("end of trees")[0]
        n_forks = np.array(re.findall("\nnum_leaves=(.*)", text), int) - 1

        def read(key: str, dtype: type) -> np.ndarray:
            """A tree without forks adds nothing."""
            lines = compress(re.findall(f"\n{key}=(.*)", text), n_forks)
            return np.array(" ".join(lines).split(), dtype)

        # Here the nodes are all forks, and then all leaves.
        total, tree = (
            n_forks.sum(),
            np.repeat(np.arange(np.count_nonzero(n_forks)), n_forks[n_forks > 0]),
        )
        root = np.repeat(n_forks.cumsum() - n_forks, n_forks)
        children = np.array([read("left_child", int), read("right_child", int)])
        children = (root + np.where(children < 0, total + tree + ~children, children)).T
        counts = np.r_[read("internal_count", float), read("leaf_count", float)][children].clip(1)
        shares = counts / counts.sum(axis=1, keepdims=True)
        values = np.r_[np.zeros(total), read("leaf_value", float)]
        for _ in range(n_forks.max(initial=0)):
            values[:total] = (shares * values[children]).sum(axis=1)
        parents = np.full(len(values), -1, np.int32)
        parents[children.ravel()] = np.arange(2 * total)

        rows, kind = self._split.training, read("decision_type", int)
        outputs = np.resize(_outputs(rows.target), len(n_forks)).repeat(n_forks).astype(np.int32)
        offsets = np.bincount(outputs, (values * (parents < 0))[:total], rows.n_outputs)
        # A blank in a column that had none in training takes neither branch.
        blank_sides = np.where(kind & _DEFAULT_IS_LEFT, -1, 1) * (kind & _NAN_IS_MISSING > 0)
        return Trees(
            views=range(len(self._split.features.scalers)),
            offsets=offsets.astype(np.float32),
            parents=parents[:total],
            outputs=outputs,
            columns=self._columns[read("split_feature", int)].astype(np.int32),
            thresholds=read("threshold", float).clip(-1e300, 1e300),
            blank_sides=blank_sides.astype(np.int8),
            steps=(values[children] - values[:total, None]).astype(np.float32),
            lower_shares=shares[:, 0].astype(np.float32),
        )
