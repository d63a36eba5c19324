import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import viewfuse
from tests.trusted.jobs import fields_of
from viewfuse.datasets._demo import digit_views

X, SIZES = viewfuse.stack_views(digit_views()[0])
LABELS = np.char.add("digit ", digit_views()[1].astype(str))


def hard_rows():
    rows = X[1000:1300].copy()
    rows[::3, : SIZES[0]] = np.nan  # a missing view
    rows[1::7, -SIZES[2] :] += 30 * np.random.default_rng(0).standard_normal(SIZES[2])  # a far one
    rows[2::5, 30] = np.nan  # a stray blank
    rows[4] = np.nan
    return rows


@pytest.mark.parametrize(("preset", "dtype"), [(None, "float32"), ("tmc", "float64")])
def test_onnxruntime_gives_the_same_opinion(tmp_path, preset, dtype):
    settings = {"view_sizes": SIZES, "max_epochs": 10, "learning_rate": 2e-2, "random_state": 0}
    kind = viewfuse.TrustedClassifier
    model = kind.from_preset(preset, **settings) if preset else kind(**settings)
    viewfuse.onnx.export(model.fit(X[:1000], LABELS[:1000]), tmp_path / "model.onnx", dtype=dtype)

    (path,) = tmp_path.iterdir()
    assert str(Path(viewfuse.__file__).parent).encode() not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == model.classes_.tolist()
    for size in (1, 2, 300):
        rows = hard_rows()[:size].astype(dtype)
        truth = fields_of(model.predict_opinion(rows))
        for name, field in zip(truth, session.run(list(truth), {"X": rows}), strict=True):
            atol = 1e-12 if "uncertainty" in name else 2e-5
            np.testing.assert_allclose(field, truth[name], rtol=1e-3, atol=atol, err_msg=name)


def test_the_file_alone_tells_how_to_build_its_input(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    frame = pd.DataFrame({"b": rng.normal(y), "who": np.arange(200) // 4, "a": rng.normal(y)})
    frame.insert(
        1, "kind", np.where(rng.random(200) < 0.2 + 0.5 * y, "p", rng.choice(["q", "r"], 200))
    )
    model = viewfuse.TrustedClassifier(
        views={"x": ["a", "kind"], "z": "b"}, group_column="who", random_state=0
    )
    viewfuse.onnx.export(model.fit(frame, y), tmp_path / "model.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    described = json.loads(session.get_modelmeta().custom_metadata_map["input"])
    assert [own["view"] for own in described["columns"]] == ["z", "x", None, "x"]
    rows = np.full((200, 4), np.nan, np.float32)
    for j, column in enumerate(described["columns"]):
        if column["view"]:
            cells = frame[column["name"]]
            rows[:, j] = cells.map(column["levels"].index) if column["levels"] else cells
    (found,) = session.run(["probability"], {described["name"]: rows})
    np.testing.assert_allclose(found, model.predict_proba(frame), atol=1e-4)


def test_refusals(tmp_path):
    with pytest.raises(NotFittedError):
        viewfuse.onnx.export(viewfuse.TrustedClassifier(), tmp_path / "model.onnx")
    with pytest.raises(TypeError, match="got CISFClassifier"):
        viewfuse.onnx.export(viewfuse.CISFClassifier(), tmp_path / "model.onnx")
    model = viewfuse.TrustedClassifier(view_estimators=GaussianNB(), joined_view=False)
    with pytest.raises(TypeError, match="view_estimators cannot be exported"):
        viewfuse.onnx.export(model.fit(X[:300], LABELS[:300]), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
