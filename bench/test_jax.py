"""The JAX loss and its gradient under jit, against the same loss in jax.numpy.

XLA takes every core whatever --threads says, and so does viewfuse.jax.
"""

from functools import partial
from itertools import combinations

import numpy as np
import pytest

jax = pytest.importorskip("jax")
jnp = jax.numpy


def entropy(p):
    return -(p * jnp.log2(p)).sum(-1)


def plain_loss(logits, target, form):
    evidence, (_, views, classes) = jax.nn.softplus(logits), logits.shape
    alpha = evidence.sum(1) + 1
    strength = alpha.sum(-1, keepdims=True)
    p = alpha / strength
    mse = ((jax.nn.one_hot(target, classes) - p) ** 2 + p * (1 - p) / (strength + 1)).sum(-1)
    p = (evidence + 1) / (evidence + 1).sum(-1, keepdims=True)
    own = entropy(p).sum(1)
    if form == "loop":
        mixed = 2 * sum(entropy((p[:, m] + p[:, v]) / 2) for m, v in combinations(range(views), 2))
    else:
        mixed = entropy((p[:, :, None] + p[:, None]) / 2).sum((1, 2)) - own
    return (mse + 0.5 * (mixed / (views - 1) - own)).mean()


@pytest.mark.parametrize("contender", ["viewfuse", "jax.numpy: loop", "jax.numpy: broadcast"])
def test_trusted_loss(measure, contender):
    from viewfuse.jax import trusted_loss

    rng, shape = np.random.default_rng(0), (8192, 6, 10)
    arrays = jnp.asarray(rng.standard_normal(shape)), jnp.asarray(rng.integers(10, size=8192))
    if contender == "viewfuse":
        loss = partial(trusted_loss, consistency_weight=0.5, activation="softplus")
    else:
        loss = partial(plain_loss, form=contender.split(": ")[1])
    step = jax.jit(jax.value_and_grad(loss))
    truth = jax.jit(jax.value_and_grad(partial(plain_loss, form="loop")))(*arrays)

    def check(results):
        for result, true in zip(results, truth, strict=True):
            assert np.linalg.norm(result - true) <= 1e-3 * np.linalg.norm(true)

    measure(
        lambda: jax.block_until_ready(step(*arrays)),
        group=f"loss: JAX, {jax.default_backend()} | {shape}",
        contender=contender,
        check=check,
    )
