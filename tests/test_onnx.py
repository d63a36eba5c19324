import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.exceptions import NotFittedError

import viewfuse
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
        truth = vars(model.predict_opinion(rows))
        for name, field in zip(truth, session.run(list(truth), {"X": rows}), strict=True):
            atol = 1e-12 if "uncertainty" in name else 2e-5
            np.testing.assert_allclose(field, truth[name], rtol=1e-3, atol=atol, err_msg=name)


def test_refusals(tmp_path):
    with pytest.raises(NotFittedError):
        viewfuse.onnx.export(viewfuse.TrustedClassifier(), tmp_path / "model.onnx")
    with pytest.raises(TypeError, match="got CISFClassifier"):
        viewfuse.onnx.export(viewfuse.CISFClassifier(), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
