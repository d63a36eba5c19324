"""The cases of `viewfuse bench`, timed through pytest so that runs can be saved and compared."""

import re
from functools import lru_cache, partial

import pytest

from viewfuse import bench

CASES = {case.name: case for case in bench.cases(gpu=True)}

# Raised inside torch's own compiler.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning:torch"
)


def parameters():
    """The quick selection compiles one rival at one shape, since each takes many seconds."""
    for name, case in CASES.items():
        words = re.findall(r"[\w-]+", f"{case.job} {case.size.replace(', ', 'x')}")
        for contender in case.contenders:
            label = "-".join([*words, contender])
            is_slow = "compiled" in contender or bool(case.rounds and not case.is_quick)
            is_slow &= label != "loss-tmdl-oa-float32-cpu-256x6x10-compiled: loop"
            marks = [pytest.mark.slow] * is_slow + [pytest.mark.gpu] * (case.device == "cuda")
            yield pytest.param(name, contender, marks=marks, id=label)


@lru_cache(1)
def trial_of(name):
    return CASES[name].prepare()


@pytest.mark.parametrize(("name", "contender"), list(parameters()))
def test_case(measure, name, contender):
    case, trial = CASES[name], trial_of(name)
    job = partial(trial.run, case.contenders[contender])
    options = {"check": trial.check, "rounds": case.rounds} | case.figures
    measure(job, group=name, contender=contender, **options)
