"""Take an estimator apart for a file, and put it together again."""

import warnings
from importlib import import_module
from os import PathLike
from typing import Any

from .._estimator import restore_content, to_content
from . import _version1, _version2
from ._archive import Arrays, NewerFile, read_archive, write_archive
from ._values import CannotSave, NotSaved, decode, encode

_HOMES = {
    "CISFClassifier": "viewfuse.cisf",
    "CISFClassifierCV": "viewfuse.cisf",
    "TrustedClassifier": "viewfuse.trusted",
    "TrustedClassifierCV": "viewfuse.trusted",
    "TrustedMultiLabelClassifier": "viewfuse.trusted",
}


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator to one file, which every later release will open.

    If this fails, a file already at `path` stays as it was. A parameter that is code, such as a
    scoring function, is left out with a warning; the saved model predicts without it.

    Parameters
    ----------
    model : any of viewfuse's estimators
    path : str or path
        Used as given: no suffix is added.
    """
    name = type(model).__name__
    if name not in _HOMES or type(model) is not _estimator_class(name):
        raise TypeError(f"save(model, path) takes one of {', '.join(_HOMES)}, but got a {name}.")
    content = to_content(model)
    arrays: Arrays = {}
    parameters = {}
    for key, value in model.get_params(deep=False).items():
        parameters[key] = _encode_parameter(key, value, arrays)
    document = {"estimator": name, "parameters": parameters, **encode(content, arrays)}
    write_archive(path, document, arrays)


def load(path: str | PathLike[str]) -> Any:
    """Read an estimator that `save` or ``viewfuse fit`` wrote. No code in the file can run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    any of viewfuse's estimators

    Raises
    ------
    ValueError
        If the file is cut short or damaged, is not a model file, is past the limits of
        docs/model-files.md, or needs a newer viewfuse.
    """
    with read_archive(path) as (document, arrays):
        if document["estimator"] not in _HOMES:
            raise NewerFile(f"the estimator {document['estimator']!r}")
        content = decode(document, arrays)
        for older in (_version1, _version2)[document["format_version"] - 1 :]:
            content = older.upgrade(content)
        model = _estimator_class(content["estimator"])()
        if unknown := sorted(set(content["parameters"]) - set(model.get_params(deep=False))):
            raise NewerFile(f"the parameter {unknown[0]!r}")
        model.set_params(**content["parameters"])
        restore_content(model, content)
    return model


def _estimator_class(name: str) -> Any:
    return getattr(import_module(_HOMES[name]), name)


def _encode_parameter(key: str, value: Any, arrays: Arrays) -> Any:
    try:
        return encode(value, arrays)
    except CannotSave:
        description = getattr(value, "__name__", None) or " ".join(repr(value).split())[:200]
    warnings.warn(
        f"A model file cannot hold {key}={description}. The saved model predicts as this one "
        f"does, but set {key} again before you refit it.",
        stacklevel=3,
    )
    return encode(NotSaved(description), arrays)
