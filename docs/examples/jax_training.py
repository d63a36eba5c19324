"""Fit a linear map a view in JAX, on the fused loss (the "jax" extra)."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_digits

from viewfuse.jax import trusted_loss


def logits_of(weights, views):
    return jnp.einsum("nvd,vdk->nvk", views, weights)


@jax.jit
def step(weights, views, target):
    def loss(weights):
        logits = logits_of(weights, views)
        return trusted_loss(logits, target, consistency_weight=0.1, activation="exp")

    return weights - 5 * jax.grad(loss)(weights)


def main():
    pixels, target = map(jnp.asarray, load_digits(return_X_y=True))
    views = (pixels / 16).reshape(-1, 2, 32)
    weights = jnp.zeros((2, 32, 10))
    for _ in range(200):
        weights = step(weights, views[:1400], target[:1400])
    evidence = jnp.exp(logits_of(weights, views[1400:]).clip(max=10)).sum(1)
    return float((evidence.argmax(1) == target[1400:]).mean())


if __name__ == "__main__":
    print(f"accuracy {main():.3f}")
