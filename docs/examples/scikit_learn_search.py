"""viewfuse's estimators and metrics in scikit-learn's own tools, with no wrapper."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import viewfuse


def main():
    pixels, y = load_digits(return_X_y=True)
    X, view_sizes = viewfuse.stack_views([pixels[:, :32], pixels[:, 32:]])
    calibration = make_scorer(
        viewfuse.metrics.expected_calibration_error,
        response_method="predict_proba",
        greater_is_better=False,
    )
    model = viewfuse.TrustedClassifier(view_sizes, max_epochs=10, random_state=0)
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(np.sqrt), model),
        {"trustedclassifier__dropout": [0.0, 0.3]},
        scoring=calibration,
        cv=2,
    )
    return (search.fit(X[:1400], y[:1400]).predict(X[1400:]) == y[1400:]).mean()


if __name__ == "__main__":
    print(f"accuracy {main():.3f}")
