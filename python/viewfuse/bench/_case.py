"""What a benchmark is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

OURS = "viewfuse"


class Trial(NamedTuple):
    """A case's data, ready to use."""

    run: Callable[[Callable], Any]  # has a contender do the job once, which is what is timed
    check: Callable[[Any], None]  # raises if the result of `run` is wrong


@dataclass
class Case:
    """One job on data of one size, and the ways to do it.

    Attributes
    ----------
    job, size : str
    contenders : dict of functions
        They all take the same arguments. Ours is "viewfuse", and the rest are its rivals. Names
        such as "eager: loop" and "eager: broadcast" are forms of one rival, whose fastest counts.
    prepare : function
        Makes the data. It returns a function that runs a contender, and one that checks a result.
    device : "cpu" or "cuda"
    is_quick : bool
        Whether the quick selection has this case.
    slow_rivals : list of str
        The contenders that it leaves out.
    rounds : int or None
        How often a long job is timed. A short one fills the time that it is given.
    figures : dict
        Facts about the job, such as its "gigaflop".
    """

    job: str
    size: str
    contenders: dict[str, Callable]
    prepare: Callable[[], Trial]
    device: str = "cpu"
    is_quick: bool = False
    slow_rivals: list[str] = field(default_factory=list)
    rounds: int | None = None
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The job and the size."""
        return f"{self.job} | {self.size}"


def require_close(found: Any, truth: Any, tolerance: float) -> None:
    """`tolerance` is a share of the truth's norm."""
    if np.shape(found) != np.shape(truth):
        raise ValueError(f"the result has shape {np.shape(found)}, and not {np.shape(truth)}")
    error = np.linalg.norm(np.asarray(found, np.float64) - truth) / np.linalg.norm(truth)
    if not error <= tolerance:
        raise ValueError(f"the result has a relative error of {error:.2g}")
