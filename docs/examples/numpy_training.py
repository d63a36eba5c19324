"""Fit a linear map a view with SciPy's L-BFGS, on the fused loss. torch is never imported."""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_digits

from viewfuse.numpy import trusted_loss_and_grad


def main():
    pixels, target = load_digits(return_X_y=True)
    views = (pixels / 16).reshape(-1, 2, 32).transpose(1, 0, 2)  # (V, N, features)
    train, test = slice(None, 1400), slice(1400, None)

    def logits_of(weights, rows):
        return (views[:, rows] @ weights.reshape(2, 32, 10)).transpose(1, 0, 2)  # (N, V, K)

    def objective(weights):
        loss, by_logits = trusted_loss_and_grad(
            logits_of(weights, train), target[train], consistency_weight=0.1, activation="exp"
        )
        return loss, (views[:, train].transpose(0, 2, 1) @ by_logits.transpose(1, 0, 2)).ravel()

    fit = minimize(objective, np.zeros(640), jac=True, method="L-BFGS-B", options={"maxiter": 40})
    evidence = np.exp(logits_of(fit.x, test).clip(max=10)).sum(1)
    return (evidence.argmax(1) == target[test]).mean()


if __name__ == "__main__":
    print(f"accuracy {main():.3f}")
