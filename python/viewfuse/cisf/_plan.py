"""Choose the cheaper form of the solver, and refuse a problem that would not fit in memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Self

from scipy import sparse

from .._data.views import Matrix
from ._kernel import BLOCK_ROWS
from ._settings import Settings

_TYPICAL_SWEEPS = 10
_EIGH_FLOPS = 10  # times the order cubed, at the speed of a matrix product
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Cost:
    flops: float
    memory: float  # bytes


@dataclass(frozen=True)
class Size:
    """A problem as the solver will see it: with a kernel, the views are its features."""

    n_rows: int
    widths: Sequence[int]
    n_labels: int
    multipliers: bool
    held: float = 0  # bytes in use whatever the form: the input, a kernel's roots and one block
    copied: float = 0  # bytes for the scaled rows, which the sample form takes all at once

    @classmethod
    def of(
        cls, views: Sequence[Matrix], n_labels: int, settings: Settings, n_rows: int | None = None
    ) -> Self:
        """Give `n_rows` if the views hold only the rows that have them."""
        n_rows = n_rows or views[0].shape[0]
        stored = [v.data if sparse.issparse(v) else v for v in views]
        held = sum(values.nbytes for values in stored) + n_rows * n_labels
        widths = [view.shape[1] for view in views]
        copied = 8 * sum(values.size for values in stored)
        if settings.kernel == "rbf":
            widths = [min(n_rows, settings.n_components)] * (len(views) + (len(views) > 1))
            held += 8 * sum(widths) * (widths[0] + 2 * min(n_rows, BLOCK_ROWS))
            copied = 8 * n_rows * sum(widths)
        return cls(n_rows, widths, n_labels, settings.solver == "alm", held, copied)

    def statistics_cost(self, n_solves: int = 1, n_scatters: int = 1) -> Cost:
        n, q, widths = self.n_rows, self.n_labels, self.widths
        total, pairs = sum(widths), list(combinations(widths, 2))
        cross = sum(a * b for a, b in pairs)
        set_up: float = n * total**2 + sum(2 * a * b * (a + b) for a, b in pairs)
        set_up += _EIGH_FLOPS * sum(width**3 for width in widths)
        entries: float = n_scatters * (total + q) ** 2 + cross + sum(width**2 for width in widths)
        entries += 2 * max(widths) ** 2
        sweep: float = 8 * q * cross + 4 * q * q * (len(widths) - 1) * total
        if self.multipliers:  # they run on a factor of G, as if it were samples
            sweep, held = self._sample_sweep(min(n, total), total)
            set_up += total**3 / 3
            entries += held + total**2
        return self._cost(set_up, sweep, entries, n_solves)

    def samples_cost(self, n_solves: int = 1) -> Cost:
        n = self.n_rows
        ranks = [min(n, width) for width in self.widths]
        set_up = sum(n * d * d * 3 if d <= n else n * n * d for d in self.widths)
        set_up += _EIGH_FLOPS * sum(rank**3 for rank in ranks)
        sweep, entries = self._sample_sweep(n, sum(ranks))
        entries += sum(rank**2 for rank in ranks) + 3 * max(ranks) ** 2 + self.copied / 8
        return self._cost(set_up, sweep, entries, n_solves)

    def _sample_sweep(self, n: int, rank: int) -> tuple[float, float]:
        """Flops, and entries held."""
        q, n_views = self.n_labels, len(self.widths)
        flops = 8 * q * n * rank + 4 * q * q * n * n_views * (n_views - 1)
        entries = n * rank + q * n * (3 * n_views + 1)
        if self.multipliers:
            entries += 3 * q * n * n_views + (q * (n_views - 1)) ** 2
        return flops, entries

    def _cost(self, set_up: float, sweep: float, entries: float, n_solves: int) -> Cost:
        q, rank = self.n_labels, sum(min(self.n_rows, width) for width in self.widths)
        entries += 10 * q * rank + 3 * q * sum(self.widths) + 10 * q * q  # the solver and the model
        return Cost(set_up + n_solves * _TYPICAL_SWEEPS * sweep, self.held + 8 * entries)


def choose_form(size: Size, form: str, *, n_solves: int = 1, n_scatters: int = 1) -> str:
    """The cheapest form that fits in memory, among those that `form` allows.

    "gaps" allows only the sample form, and is not the user's to change.
    """
    costs = {
        "statistics": size.statistics_cost(n_solves, n_scatters),
        "samples": size.samples_cost(n_solves),
    }
    allowed = costs if form == "auto" else {form: costs["samples" if form == "gaps" else form]}
    if fitting := [name for name, cost in allowed.items() if cost.memory <= memory_limit()]:
        return min(fitting, key=lambda name: allowed[name].flops)

    need = min(cost.memory for cost in allowed.values())
    advice = (
        "Use fewer labels, or narrow the widest views: with TruncatedSVD, say, or with "
        "kernel='rbf' and a small n_components."
    )
    if form != "auto" and min(cost.memory for cost in costs.values()) <= memory_limit():
        advice = "The other form would fit: call fit on arrays in memory with form='auto'."
        if form == "gaps":
            advice = "Rows that have every view and label need less: drop or impute the others."
    raise MemoryError(
        f"CISF would need about {need / 1e9:,.1f} GB for {size.n_rows:,} rows, views of widths "
        f"{tuple(size.widths)} and {size.n_labels:,} labels, but this machine allows "
        f"{memory_limit() / 1e9:,.1f} GB. {advice}"
    )


@cache
def memory_limit() -> int:
    """The machine's memory in bytes, or its container's if that is less."""
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])
