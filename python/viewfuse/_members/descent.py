"""Fit the members that learn by gradient descent: the networks and the linear model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .._evidential.options import MAX_VIEWS
from .._features.splits import Split
from .job import Job, Progress
from .networks import Network, Networks
from .recipes import MOST_LINEAR_OUTPUTS, linear_job, network_views, networks_job
from .settings import Candidate, NetworkSettings
from .span import Span, wide_views, with_shared_directions

Trainer = Callable[[Sequence[Job]], list[Progress]]
Validator = Callable[[int, list[Networks]], dict[str, np.ndarray]]  # takes a split's number


class Diverged(ValueError):
    """The loss or the weights ran away."""


@dataclass(frozen=True, eq=False)
class Descent:
    """What does not depend on the candidate is done once."""

    splits: Sequence[Split]
    settings: NetworkSettings
    replaced: Sequence[int]  # the views that need no network
    train: Trainer

    def networks(
        self, candidate: Candidate, shown: int, validate: Validator
    ) -> tuple[list[list[Networks]], Progress | None]:
        """Each split's members, and the progress of split `shown` if there is any network."""
        # A panel's folds keep all views, and the final model must have the same joint members.
        n_views, jobs = len(self.splits[0].features.scalers), []
        is_joint = n_views > 1 and n_views - len(self.replaced) < MAX_VIEWS
        for index, (split, span) in enumerate(zip(self.splits, self._spans, strict=True)):
            views = network_views(
                self.settings, len(split.features.scalers), self.replaced, is_joint
            )
            seed = self.settings.seed + 3 + 4 * index
            job = networks_job(self.settings, candidate, span.features, split.training, views, seed)
            if split.validation and (self.settings.early_stopping or index == shown):
                job = replace(job, validate=partial(_validate, validate, index))
            jobs.append(job)
        if not jobs[0].networks:
            return [[] for _ in jobs], None
        progress = self.train(jobs)
        if epochs := [own.n_epochs for own in progress if own.diverged]:
            raise Diverged(
                f"Training diverged in epoch {min(epochs)}: the loss or weights ran away. "
                f"Lower learning_rate (now {candidate.learning_rate:g}), or scale the features."
            )
        return self._members(progress), progress[shown]

    @cached_property
    def linear(self) -> list[list[Networks]]:
        """Each split's linear member, or none."""
        settings, n_outputs = self.settings, self.splits[0].training.n_outputs
        if not (
            settings.is_calibrated and settings.joined_view and n_outputs <= MOST_LINEAR_OUTPUTS
        ):
            return [[] for _ in self.splits]
        pairs = zip(self._spans, self.splits, strict=True)
        progress = self.train(
            [linear_job(settings, span.features, s.training) for span, s in pairs]
        )
        if any(own.diverged for own in progress):
            raise Diverged("The linear model diverged. Scale the features.")
        return self._members(progress)

    def in_few_directions(self, members: Sequence[Networks]) -> list[Networks]:
        """The final networks, in which a rotated view has far fewer directions than rows."""
        if not self._wide:
            return list(members)
        return with_shared_directions(members, self.splits[-1].features, self._n_rows, self._wide)

    def _members(self, progress: Sequence[Progress]) -> list[list[Networks]]:
        pairs = zip(self._spans, progress, strict=True)
        return [[Networks([span.folded_in(n)]) for n in own.networks] for span, own in pairs]

    @cached_property
    def _n_rows(self) -> np.ndarray:
        return np.max([split.training.present.sum(axis=0) for split in self.splits], axis=0)

    @cached_property
    def _wide(self) -> list[int]:
        """Sizes that the user chose are for the view's own columns, and so are validation rows."""
        first, settings = self.splits[0], self.settings
        is_free = isinstance(settings.hidden_layer_sizes, str) and settings.compact_wide_views
        if (
            not is_free
            or first.validation
            or any(s.features is not first.features for s in self.splits)
        ):
            return []
        return wide_views(first.features, self._n_rows, first.training.n_outputs)

    @cached_property
    def _spans(self) -> list[Span]:
        return Span.of_each(self.splits, self._wide, self.settings.seed)


def _validate(validate: Validator, index: int, networks: list[Network]) -> dict[str, np.ndarray]:
    return validate(index, [Networks([network]) for network in networks])
