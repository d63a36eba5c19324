"""Export a TrustedClassifier to ONNX, and predict with onnxruntime (the "onnx" extra)."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from sklearn.datasets import load_digits

import viewfuse


def main():
    X, y = load_digits(return_X_y=True)
    model = viewfuse.TrustedClassifier([32, 32], random_state=0).fit(X[:1400], y[:1400])
    with tempfile.TemporaryDirectory() as folder:
        viewfuse.onnx.export(model, Path(folder, "digits.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "digits.onnx"))

    rows = X[1400:].astype(np.float32)
    rows[0, :32] = np.nan  # this sample lacks its first view
    probability, uncertainty = session.run(["probability", "uncertainty"], {"X": rows})
    print(
        f"uncertainty with a view missing {uncertainty[0]:.2g}, median {np.median(uncertainty):.2g}"
    )
    return (model.classes_[probability.argmax(1)] == y[1400:]).mean()


if __name__ == "__main__":
    print(f"accuracy {main():.3f}")
