"""Choose the cheaper form of the solver, and refuse a problem that would not fit in memory."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ._rows import TrainingRows
from ._settings import Settings

_TYPICAL_SWEEPS = 5
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

Shapes = Sequence[tuple[int, int]]  # of each view as the solver sees it, in the rows that have it


class Cost(NamedTuple):
    flops: float
    memory: float  # bytes, besides the input and one scaled copy of it


def costs(n_rows: int, shapes: Shapes, n_labels: int, n_solves: int = 1) -> dict[str, Cost]:
    """Of each form, from the largest terms."""
    n, q, n_views = n_rows, n_labels, len(shapes)
    widths, orders = [width for _, width in shapes], list(map(min, shapes))
    total, maps = sum(widths), 10 * q * (q + sum(widths))

    solve = total**3 / 3 + _TYPICAL_SWEEPS * q * total * (2 * total + 4 * q * n_views)
    flops = n * total**2 + 5 * sum(width**3 for width in widths) + n_solves * solve
    entries = 3 * (total + q) ** 2 + sum(width**2 for width in widths)
    statistics = Cost(flops, 8 * (entries + maps))

    joint, products = min(n, total), sum(rows * min(rows, width) for rows, width in shapes)
    narrow = sum(rows * width for rows, width in shapes if width <= rows)
    solve = (
        joint**3 / 3 + narrow * joint + _TYPICAL_SWEEPS * 4 * q * (products + q * n * n_views**2)
    )
    flops = sum(rows * width * min(rows, width) for rows, width in shapes)
    flops += 5 * sum(order**3 for order in orders) + n_solves * solve
    entries = 2 * (narrow + sum(order**2 for order in orders)) + joint**2 + 4 * q * n * n_views
    return {"statistics": statistics, "samples": Cost(flops, 8 * (entries + maps))}


def choose_form(rows: TrainingRows, shapes: Shapes, settings: Settings, n_solves: int = 1) -> str:
    """The cheapest form that fits in memory, among those that the settings and the rows allow."""
    by_form, room = costs(len(rows), shapes, rows.labels.shape[1], n_solves), memory_limit()
    asked = "samples" if rows.has_gaps else settings.form
    allowed = list(by_form) if asked == "auto" else [asked]
    if fitting := [form for form in allowed if by_form[form].memory <= room]:
        return min(fitting, key=by_form.__getitem__)

    advice = (
        "Use fewer labels, or narrow the widest views: with TruncatedSVD, say, or with "
        "kernel='rbf' and a small n_components."
    )
    if any(cost.memory <= room for cost in by_form.values()):
        advice = "The other form would fit: call fit on arrays in memory with form='auto'."
        if rows.has_gaps:
            advice = "Rows that have every view and label need less: drop or impute the others."
    raise MemoryError(
        f"CISF would need about {min(by_form[form].memory for form in allowed) / 1e9:,.1f} GB for "
        f"{len(rows):,} rows, views of widths {tuple(width for _, width in shapes)} and "
        f"{rows.labels.shape[1]:,} labels, but this machine allows {room / 1e9:,.1f} GB. {advice}"
    )


@cache
def memory_limit() -> int:
    """The machine's memory in bytes, or its container's if that is less."""
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])
