"""Every public name with its signature. Programs rely on these, so a line may only be extended."""

import argparse
import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import viewfuse
from tests.synthetic import make_multiclass, make_multilabel
from tests.test_docs import ROOT
from viewfuse.cli._arguments import _build_parser

MODULES = [viewfuse, *(import_module(f"viewfuse.{name}") for name in viewfuse._MODULES)]
EXPORTS = {f"{m.__name__}.{name}": getattr(m, name) for m in MODULES for name in m.__all__}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def members(cls):
    """Those that viewfuse defines, less the ones that scikit-learn generates."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("viewfuse")]
    names = {
        name for base in own for name in vars(base) if not re.match(r"_|set_\w+_request", name)
    }
    fields = {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    return {name: getattr(cls, name) for name in sorted(names - fields)}


def python_lines():
    for path, value in EXPORTS.items():
        yield path + signature(value)
        for name, member in members(value).items() if inspect.isclass(value) else ():
            yield f"{path}.{name}{signature(member) if callable(member) else ''}"


def command_lines():
    (commands,) = (a for a in _build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        words = (
            word for action in parser._actions for word in action.option_strings or [action.dest]
        )
        yield " ".join(["viewfuse", name, *words])


def test_names_and_signatures_are_those_released():
    released = Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines()
    assert [*python_lines(), *command_lines()] == released


def test_every_name_is_documented():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [path for path in EXPORTS if not re.search(rf"`{path.split('.')[-1]}\b", page)] == []
    assert [path for path, value in EXPORTS.items() if not value.__doc__] == []


@pytest.mark.parametrize("name", [name for name in viewfuse.__all__ if "Classifier" in name])
def test_a_subclass_may_have_parameters_of_its_own(name):
    parent = getattr(viewfuse, name)
    settings = {"max_epochs": 2, "hidden_layer_sizes": (4,)} if "Trusted" in name else {}

    class Seeded(parent):
        def __init__(self, seed=0):
            super().__init__(random_state=seed, **settings)
            self.seed = seed

    make = make_multilabel if "MultiLabel" in name else make_multiclass
    views, y = make(60, (3, 4), 3)
    found = clone(Seeded(seed=5)).fit(views, y).predict(views)
    assert_array_equal(found, parent(random_state=5, **settings).fit(views, y).predict(views))


if __name__ == "__main__":  # python -m tests.test_public_api > tests/public_api.txt
    print(*python_lines(), *command_lines(), sep="\n")
