import copy
import io
import json
import os
import pickle
import stat
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score, make_scorer

import viewfuse
from viewfuse import (
    CISFClassifier,
    CISFClassifierCV,
    TrustedClassifier,
    TrustedClassifierCV,
    load,
    save,
)
from viewfuse._model_file import _values
from viewfuse.cli import main

FIXTURES = sorted((Path(__file__).parent / "model_files").glob("v*/*.vf"))

codes = np.arange(60) % 3
X = np.random.default_rng(0).normal(size=(60, 5)) + 2 * np.eye(3, 5)[codes]
Y = (X[:, :3] > 0.5).astype(int)
SHORT = {"hidden_layer_sizes": (8,), "max_epochs": 20, "batch_size": 20, "random_state": 0}
ESTIMATORS = [
    CISFClassifier((3, 2)),
    CISFClassifier([3, 2], kernel="rbf", n_components=10, random_state=0),
    CISFClassifierCV((3, 2), param_grid={"alpha": [0.01, 0.1]}, cv=2),
    TrustedClassifier((3, 2), **SHORT),
    TrustedClassifierCV((3, 2), learning_rates=(0.01, 0.02), cv=2, **SHORT),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.vf"


@pytest.fixture
def saved(path):
    save(CISFClassifier((3, 2)).fit(X, Y), path)
    return path


def reopened(model, path):
    save(model, path)
    return load(path)


def scores(model, rows=X):
    return (getattr(model, "predict_proba", None) or model.decision_function)(rows)


def rewrite(path, edit=lambda document: None, members=()):
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(content["viewfuse.json"])
    edit(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (
            content | {"viewfuse.json": json.dumps(document)} | dict(members)
        ).items():
            archive.writestr(name, data)


@each_estimator
def test_a_loaded_model_is_the_saved_one(estimator, path):
    frame = pd.DataFrame(X.copy(), columns=list("abcde"))
    model = clone(estimator).fit(frame, codes)
    loaded = reopened(model, path)
    frame.iloc[0, 3:] = np.nan
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(scores(loaded, frame), scores(model, frame), strict=True)
    assert vars(loaded).keys() == vars(model).keys()
    for name in vars(model):
        if name.endswith("_") and name != "held_out_probabilities_":
            np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
    np.testing.assert_allclose(scores(loaded, frame[list("bacde")]), scores(model, frame))

    first = path.read_bytes()
    save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    "names",
    [
        np.array(["=1+1", "ü\n", "$array"]),
        np.array(["b", "a", "\0c"], dtype=object),
        np.array([True, False, True]),
        np.array([-1, 2**60 + 1, 7]),
        np.array([1, 2, 3], dtype=np.uint8),
        np.array([1.0, 2.0, 4.0], dtype=np.float32),
    ],
    ids=lambda names: names.dtype.name,
)
def test_classes_keep_their_type(names, path):
    model = CISFClassifier().fit(X, names[codes])
    np.testing.assert_array_equal(reopened(model, path).predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize("first_rows", [1, 30])
def test_partial_fit_continues(first_rows, path):
    model = CISFClassifier((3, 2)).partial_fit(X[:first_rows], Y[:first_rows])
    loaded = reopened(model, path).partial_fit(X[first_rows:], Y[first_rows:])
    np.testing.assert_allclose(scores(loaded), scores(CISFClassifier((3, 2)).fit(X, Y)), atol=1e-9)


NEEDED = {"LeavePGroupsOut": [2], "LeavePOut": [2], "PredefinedSplit": [[0, 1]]}
SPLITTERS = [getattr(model_selection, name)(*NEEDED.get(name, [])) for name in _values._SPLITTERS]


@pytest.mark.parametrize(
    "value",
    [
        (3, [2, (1,)]),
        range(2, 9, 3),
        slice(2, None),
        np.array([[0.5, np.nan]], dtype=np.float32),
        np.array([[None, (1, 2)], ["a", [3]]], dtype=object),
        [np.float32(0.1), np.float64(0.1), np.int8(3), np.True_, np.str_("a"), 2**70],
        [float("inf"), float("-inf"), float("nan"), -0.0, 1.0, 1, True],
        {1: 2.0, "1": 3.0, False: 1, np.int64(4): None, (1, 2): {}},
        {"$tuple": [1], "": {"$array": "arrays/0.npy"}},
        [(np.arange(3), np.arange(3, 5))],
        model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=4),
        model_selection.GroupShuffleSplit(3, test_size=0.3),
        *SPLITTERS,
    ],
    ids=lambda value: type(value).__name__,
)
def test_parameters_come_back_as_they_were(value, path):
    model = CISFClassifier().fit(X, Y).set_params(random_state=value)
    assert repr(reopened(model, path).random_state) == repr(value)


def test_a_device_is_saved_as_its_name(path):
    device = pytest.importorskip("torch").device("cuda:1")
    model = CISFClassifier().fit(X, Y).set_params(random_state=device)
    assert reopened(model, path).random_state == "cuda:1"


def test_a_random_state_goes_on_where_it_was(path):
    generator = np.random.RandomState(3)
    generator.normal()  # leaves a second draw in its cache
    model = CISFClassifier(kernel="rbf", n_components=5, random_state=generator).fit(X, Y)
    loaded = reopened(model, path).random_state
    np.testing.assert_array_equal(loaded.normal(size=3), generator.normal(size=3))


@pytest.mark.parametrize("estimator", [ESTIMATORS[2], ESTIMATORS[4]], ids=["cisf", "trusted"])
@pytest.mark.parametrize("name", ["scoring", "cv"])
def test_code_is_left_out_with_a_warning_and_stops_a_refit(estimator, name, path):
    code = {
        "scoring": make_scorer(f1_score, average="macro"),
        "cv": model_selection.KFold(2).split(X),
    }
    model = clone(estimator).set_params(**{name: code[name]}).fit(X, codes)
    with pytest.warns(UserWarning, match=f"cannot hold {name}="):
        save(model, path)
    loaded = reopened(load(path), path)
    np.testing.assert_array_equal(scores(loaded), scores(model))
    with pytest.raises(ValueError, match="set it again"):
        loaded.fit(X, codes)
    assert loaded.set_params(**{name: getattr(estimator, name)}).fit(X, codes).score(X, codes) > 0.5


@each_estimator
def test_names_last_until_the_next_fit(estimator, path):
    model = clone(estimator).fit({"sound": X[:, :3], "words": X[:, 3:]}, pd.Series(codes, name="g"))
    model = pickle.loads(pickle.dumps(copy.deepcopy(reopened(model, path))))
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, 0 * codes)
    model = reopened(model, path)
    assert (model.view_names_, model.label_names_) == (["sound", "words"], ["g"])
    model = reopened(model.fit(X, codes), path)
    assert (model.view_names_, model.label_names_) == (["view0", "view1"], None)


def test_only_fitted_estimators_of_viewfuse_are_saved(path):
    subclass = type("CISFClassifier", (CISFClassifier,), {})
    for model in (RidgeClassifier().fit(X, Y), subclass().fit(X, Y), str(path)):
        with pytest.raises(TypeError, match="takes one of"):
            save(model, path)
    with pytest.raises(NotFittedError):
        save(TrustedClassifier(), path)
    assert not path.exists()


@pytest.mark.parametrize("failure", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(failure, saved, monkeypatch):
    def fail(file, *args, **options):
        file.write(b"half")
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(failure)):
        save(CISFClassifier().fit(X, codes), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_missing_folder_is_reported_by_the_given_path(saved):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.vf"):
        save(load(saved), saved.parent / "absent" / "model.vf")


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and links")
def test_permissions_and_links_are_those_of_an_ordinary_write(saved):
    ordinary, link = saved.with_name("ordinary"), saved.with_name("link")
    ordinary.touch()
    assert saved.stat().st_mode == ordinary.stat().st_mode
    saved.chmod(0o640)
    link.symlink_to(saved)
    save(CISFClassifier(eta=2).fit(X, Y), link)
    assert link.is_symlink()
    assert load(saved).eta == 2
    assert stat.S_IMODE(saved.stat().st_mode) == 0o640


def test_a_cut_file_is_called_cut(saved):
    whole = saved.read_bytes()
    for length in [0, 3, 42, 43, *range(50, len(whole), 97), len(whole) - 1]:
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short"):
            load(saved)


def test_a_changed_byte_never_changes_an_answer(saved):
    whole, expected, refused = saved.read_bytes(), scores(load(saved)), 0
    for at in range(0, len(whole), 11):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            model = load(saved)
        except ValueError:
            refused += 1
        else:
            np.testing.assert_array_equal(scores(model), expected)
    assert refused > len(whole) / 11 / 2


def test_a_foreign_file_is_called_foreign(path):
    arrays = io.BytesIO()
    np.savez(arrays, X=X)
    for content in (arrays.getvalue(), pickle.dumps(CISFClassifier()), b"a,b,c\n" * 20):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.vf is not a viewfuse model file"):
            load(path)


def test_an_array_that_claims_more_than_the_file_holds_is_damage(saved):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(header, claim)
    rewrite(saved, members={"arrays/0.npy": header.getvalue()})
    with pytest.raises(ValueError, match="damaged"):
        load(saved)


def test_a_pickled_array_is_not_opened(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([0, 1, 2], dtype=object))
    rewrite(saved, members={"arrays/0.npy": pickled.getvalue()})
    with pytest.raises(ValueError, match="allow_pickle=False"):
        load(saved)


@pytest.mark.parametrize(
    ("edit", "unknown"),
    [
        (lambda document: document.update(format_version=4), "format version 4"),
        (lambda document: document.update(estimator="Later"), "the estimator 'Later'"),
        (lambda document: document["parameters"].update(later=1), "the parameter 'later'"),
        (lambda document: document["parameters"].update(eta={"$later": 1}), "later"),
    ],
)
def test_a_newer_file_is_called_newer(edit, unknown, saved):
    rewrite(saved, edit)
    with pytest.raises(ValueError, match=f"newer viewfuse.*{unknown}"):
        load(saved)


def test_a_parameter_that_an_older_file_lacks_takes_its_default(path):
    save(CISFClassifier(eta=3, kappa=3).fit(X, Y), path)
    rewrite(path, lambda document: document["parameters"].pop("kappa"))
    assert load(path).get_params() == CISFClassifier(eta=3).get_params()


def test_the_fixtures_cover_every_estimator():
    assert {type(load(file)) for file in FIXTURES} == {
        *map(type, ESTIMATORS),
        viewfuse.TrustedMultiLabelClassifier,
    }


@pytest.mark.parametrize("file", FIXTURES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_released_files_open_and_predict_as_they_did(file):
    model, expected = load(file), json.loads(file.with_suffix(".json").read_text())
    rows = pd.DataFrame(expected["frame"]) if "frame" in expected else np.array(expected["X"])
    assert model.predict(rows).tolist() == expected["predict"]
    if "opinion" in expected:
        opinion = model.predict_opinion(rows)
        for name, values in expected["opinion"].items():
            np.testing.assert_allclose(getattr(opinion, name), values, rtol=1e-3, atol=1e-6)
        assert model.has_typicality_ == ("typicality" in expected)
        if model.has_typicality_:
            np.testing.assert_allclose(model.typicality(rows), expected["typicality"], atol=0.03)
            assert model.predict_set(rows).tolist() == expected["predict_set"]
        elif model.held_out_scores_:
            with pytest.raises(ValueError, match="needs a new fit"):
                model.typicality(rows)
    else:
        np.testing.assert_allclose(scores(model, rows), expected["decision_function"], atol=1e-9)


def test_a_version_1_file_from_the_command_line_works_by_name_in_python():
    file = Path(__file__).parent / "model_files/v1/cisf_command_line.vf"
    expected = json.loads(file.with_suffix(".json").read_text())
    model, frame = load(file), pd.DataFrame(expected["frame"])
    assert frame.isna().sum(axis=1).max() == 1
    assert list(frame) == list(model.feature_names_in_[::-1])
    assert (model.view_names_, model.label_names_) == (["leaf", "bark"], ["tree"])
    np.testing.assert_allclose(model.decision_function(frame), expected["decision_function"])


def test_a_released_file_takes_more_rows():
    model = load(Path(__file__).parent / "model_files/v1/cisf_partial.vf")
    before = scores(model)
    assert np.abs(scores(model.partial_fit(X, codes == 1)) - before).max() > 0.01


def test_a_released_file_keeps_its_names_and_held_out_answers(tmp_path, capsys):
    file = Path(__file__).parent / "model_files/v1/command_line.vf"
    expected = json.loads(file.with_suffix(".json").read_text())
    table = pd.DataFrame(expected["X"], columns=list("abcde"))[list("edcba")]
    table.to_csv(tmp_path / "new.csv", index=False)
    flags = "--max-error=0.5", "--json"
    assert main(["predict", str(file), str(tmp_path / "new.csv"), *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [line["label"] for line in report["predictions"]] == expected["predict"]
    assert [view["name"] for view in report["views"]] == ["leaf", "bark"]
    assert any(line["accepted"] for line in report["predictions"])
