"""A model file that someone has edited is refused by `load`, or else it answers."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import viewfuse
from viewfuse._model_file import _archive

N = 120
y = np.arange(N) % 3
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(_rng.normal(size=(N, 4)) + np.eye(3, 4)[y], columns=list("abcd")).assign(
    sex=_rng.choice(["f", "m"], N), note=_rng.choice(["slept well", "a cough", ""], N)
)
LABELS = FRAME[["a", "b"]] > 0.5
NEW = FRAME[:6].assign(a=[np.nan, *range(5)], b=[np.nan, np.nan, *range(4)])
INPUT = {"views": {"one": ["a", "b"], "two": ["c", "d", "sex"]}, "text": "note", "random_state": 0}
SHORT = INPUT | {"hidden_layer_sizes": (4,), "max_epochs": 10}
FITS = {
    "trusted": lambda: viewfuse.TrustedClassifier(**SHORT).fit(FRAME, y),
    "labels": lambda: viewfuse.TrustedMultiLabelClassifier(**SHORT).fit(FRAME, LABELS),
    "preset": lambda: viewfuse.TrustedClassifier.from_preset("tmdl-oa", **SHORT).fit(FRAME, y),
    "cisf": lambda: viewfuse.CISFClassifier(**INPUT).fit(FRAME, y),
    "kernel": lambda: viewfuse.CISFClassifier(kernel="rbf", n_components=9, **INPUT).fit(
        FRAME, LABELS
    ),
}
ANSWERS = (
    *("predict", "predict_proba", "decision_function", "predict_opinion", "predict_set"),
    *("accept", "check_views", "typicality", "explain", "view_scores"),
)
NEVER_NAN = ("predict_proba", "decision_function", "typicality")
NEEDS_MORE = re.compile(r"ValueError.*(calibrat|without typicality|kept no training means)")
OTHER_VALUES = [None, -1, 0, 10**9, 0.5, "x", [], {}, {"$float": "nan"}, {"$range": [0, 10**9, 1]}]
ARRAY_EDITS = {
    "fewer rows": lambda a: a[:-1],
    "more rows": lambda a: np.concatenate([a, a]),
    "fewer columns": lambda a: a[..., :-1],
    "one more axis": lambda a: a[None],
    "one value": lambda a: a.ravel()[:1],
    "text": lambda a: a.astype(str),
    "whole": lambda a: a.astype(np.int64),
    "zero": np.zeros_like,
    "reversed": lambda a: np.flip(a),
    "negative": lambda a: -1 - a,
    "large": lambda a: (a + np.int64(10**6)).astype(a.dtype),
    "NaN": lambda a: np.where(np.arange(a.size).reshape(a.shape) == a.size - 1, np.nan, a),
    "infinite": lambda a: np.where(np.arange(a.size).reshape(a.shape) == 0, np.inf, a),
}


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def places_in(value, place=()):
    """The keys that lead to each value of a document. A list stands by its first and last item."""
    keys = list(value) if isinstance(value, dict) else []
    for key in sorted({0, len(value) - 1}) if isinstance(value, list) and value else keys:
        yield (*place, key)
        yield from places_in(value[key], (*place, key))


def all_edits(members):
    """Each is a place, and an index into OTHER_VALUES, "delete" or a key of ARRAY_EDITS."""
    for place in places_in(json.loads(members["viewfuse.json"])):
        changes = ARRAY_EDITS if place[-1] == "$array" else [*range(len(OTHER_VALUES)), "delete"]
        yield from ((place, change) for change in changes)


def edited(members, place, change):
    parent = document = json.loads(members["viewfuse.json"])
    for key in place[:-1]:
        parent = parent[key]
    if change in ARRAY_EDITS:
        name, data = parent["$array"], io.BytesIO()
        array = np.atleast_1d(np.load(io.BytesIO(members[name])))
        is_number = array.dtype.kind in "iuf"
        np.save(data, ARRAY_EDITS[change](array if is_number else (array == array.flat[:1]) + 0))
        return members | {name: data.getvalue()}
    if change == "delete":
        del parent[place[-1]]
    else:
        parent[place[-1]] = OTHER_VALUES[change]
    return members | {"viewfuse.json": json.dumps(document)}


def faults_of(model, rows, methods):
    for method in methods:
        try:
            answers = [getattr(model, method)(X) for X in (rows, rows[-1:])]
        except Exception as error:
            yield method, repr(error)
        else:
            if method in NEVER_NAN and not all(np.isfinite(a).all() for a in answers):
                yield method, "NaN"


def late_faults(path, rows, edited_path, n_edits):
    """What goes wrong after `load` has taken an edited file, and how many files it refused."""
    sound, members, faults, n_refused = viewfuse.load(path), members_of(path), [], 0
    methods = [m for m in ANSWERS if hasattr(sound, m) and not any(faults_of(sound, rows, [m]))]
    assert "predict" in methods
    edits = list(all_edits(members))
    for i in np.random.default_rng(0).permutation(len(edits))[:n_edits]:
        try:
            model = viewfuse.load(write(edited_path, edited(members, *edits[i])))
        except ValueError:
            n_refused += 1
            continue
        # Changing a name, or taking out a part that old files lack, makes another sound model.
        is_same = model.view_columns_ == sound.view_columns_
        found = faults_of(model, rows, methods) if is_same else ()
        faults += [(*edits[i], *fault) for fault in found if not NEEDS_MORE.search(fault[1])]
    return faults, n_refused


@pytest.fixture
def saved(tmp_path):
    viewfuse.save(FITS["cisf"](), tmp_path / "model.vf")
    return tmp_path / "model.vf"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FITS)
def test_an_edited_file_fails_as_it_loads_or_not_at_all(kind, tmp_path):
    viewfuse.save(FITS[kind](), tmp_path / "model.vf")
    faults, n_refused = late_faults(tmp_path / "model.vf", NEW, tmp_path / "edited.vf", 100)
    assert faults == []
    assert n_refused > 40


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_huge_sizes_in_an_old_file_are_refused(version, tmp_path):
    members = members_of(Path(__file__).parent / "model_files" / version / "cisf_linear.vf")
    document = json.loads(members["viewfuse.json"])
    if version == "v1":
        document["attributes"]["view_sizes_"] = {"$tuple": [10**10, 2]}
    else:
        document["schema"]["views"][0]["positions"] = {"$range": [0, 10**10, 1]}
    with pytest.raises(ValueError, match="damaged"):
        viewfuse.load(write(tmp_path / "model", members | {"viewfuse.json": json.dumps(document)}))


def test_compressed_members_are_refused(saved):
    with pytest.raises(ValueError, match="compressed"):
        viewfuse.load(write(saved, members_of(saved), zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    "value",
    [
        {"$range": [0, 10**9, 1]},
        {"$objects": [[10**9, 0], []]},
        {"$array": "arrays/0.npy"},  # which another key has used
        {"$array": "empty"},
    ],
)
def test_what_is_larger_than_its_bytes_is_refused(value, saved):
    members, empty = members_of(saved), io.BytesIO()
    document = json.loads(members["viewfuse.json"])
    document["parameters"]["random_state"] = value
    np.save(empty, np.empty((10**9 if value == {"$array": "empty"} else 1, 0)))
    write(saved, members | {"viewfuse.json": json.dumps(document), "empty": empty.getvalue()})
    with pytest.raises(ValueError, match="damaged"):
        viewfuse.load(saved)


@pytest.mark.parametrize("limit", ["MAX_DOCUMENT_BYTES", "MAX_ARRAY_BYTES"])
def test_a_model_past_a_limit_is_neither_saved_nor_loaded(limit, saved, monkeypatch):
    model, before = viewfuse.load(saved), saved.read_bytes()
    monkeypatch.setattr(_archive, limit, 500)
    for call in (viewfuse.load, lambda path: viewfuse.save(model, path)):
        with pytest.raises(ValueError, match="A model file may hold"):
            call(saved)
    assert saved.read_bytes() == before
