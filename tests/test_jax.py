import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.test_numpy import (
    ARRAYS,
    BAD_VALUES,
    LOGITS,
    MANY_CLASSES,
    OPTIONS,
    SOFT_TARGET,
    TARGET,
    VIEW_WEIGHT,
    WRAPPING_INDICES,
)
from viewfuse.jax import trusted_loss
from viewfuse.numpy import trusted_loss_and_grad

assert_close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6)
loss = partial(trusted_loss, **OPTIONS)


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_value_and_gradient(transform, reduction):
    logits = np.where(ARRAYS["mask"][..., None], LOGITS, np.nan)
    function = partial(loss, reduction=reduction)
    value, gradient = transform(jax.value_and_grad(function))(logits, TARGET, **ARRAYS)
    truth = trusted_loss_and_grad(logits, TARGET, reduction=reduction, **ARRAYS, **OPTIONS)
    assert_close(transform(function)(logits, TARGET, **ARRAYS), truth[0])
    assert_close(value, truth[0])
    assert_close(gradient, truth[1])


def test_vmap_over_models_with_shared_targets():
    def objective(logits, weight):
        return loss(logits, TARGET, kl_weight=weight)

    stack, weights = jnp.array([LOGITS, -LOGITS]), jnp.array([0.0, 0.3])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(objective)))(stack, weights)
    for i in range(2):
        truth = trusted_loss_and_grad(stack[i], TARGET, kl_weight=weights[i], **OPTIONS)
        assert_close(values[i], truth[0])
        assert_close(gradients[i], truth[1])


@pytest.mark.parametrize("weight", [VIEW_WEIGHT[0], VIEW_WEIGHT])
def test_soft_targets_and_view_weights(weight):
    def objective(logits, weight, target):
        return loss(logits, target, view_weight=weight, **ARRAYS)

    function = jax.jit(jax.vmap(jax.value_and_grad(objective, (0, 1)), (None, 0, None)))
    values, gradients = function(LOGITS, np.array([weight, 2 * weight]), SOFT_TARGET)
    options = ARRAYS | OPTIONS | {"view_weight": 2 * weight, "return_view_weight_grad": True}
    truths = trusted_loss_and_grad(LOGITS, SOFT_TARGET, **options)
    for results, truth in zip((values, *gradients), truths, strict=True):
        assert_close(results[1], truth)


def test_a_derivative_by_the_target_is_refused_and_not_taken_as_zero():
    def distil(teacher, hold):
        return loss(LOGITS * teacher.sum(), hold(jax.nn.softmax(teacher)))

    teacher = jnp.full((9, 4), 0.02)
    assert jax.grad(distil)(teacher, jax.lax.stop_gradient).any()
    with pytest.raises(NotImplementedError, match="stop_gradient"):
        jax.grad(distil)(teacher, lambda target: target)


@pytest.mark.parametrize(("change", "message"), BAD_VALUES)
def test_bad_probabilities_and_view_weights(change, message):
    with pytest.raises(ValueError, match=message):
        loss(LOGITS, **{"target": TARGET} | change)


def test_forward_mode_and_the_gradient_of_a_weight():
    slope = loss(LOGITS, TARGET, kl_weight=1.0) - loss(LOGITS, TARGET)  # it is linear in the weight
    assert_close(jax.grad(lambda weight: loss(LOGITS, TARGET, kl_weight=weight))(0.0), slope)
    logits, function = jnp.asarray(LOGITS), partial(loss, target=TARGET)
    change = jax.jvp(function, [logits], [logits])[1]
    assert_close(change, (jax.grad(function)(logits) * logits).sum())


def test_the_callback_for_other_devices(monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *xs, cpu, default: default(*xs))
    gradient = jax.grad(loss)(LOGITS[:7], TARGET[:7])  # a new shape, so that it is traced anew
    assert_close(gradient, trusted_loss_and_grad(LOGITS[:7], TARGET[:7], **OPTIONS)[1])


def test_a_jax_without_buffer_callback(monkeypatch):
    monkeypatch.setattr("viewfuse.jax.buffer_callback", None)
    with pytest.warns(RuntimeWarning, match="no buffer_callback"):
        gradient = jax.grad(loss)(LOGITS[:6], TARGET[:6])  # a new shape, so that it is traced anew
    assert_close(gradient, trusted_loss_and_grad(LOGITS[:6], TARGET[:6], **OPTIONS)[1])


def test_a_target_out_of_range_is_an_error():
    with pytest.raises(Exception, match="target 4 in row 3 is out of range"):
        loss(LOGITS, TARGET + 1).block_until_ready()


@pytest.mark.parametrize(("dtype", "ignore_index", "label"), WRAPPING_INDICES)
def test_no_class_is_taken_for_ignore_index(dtype, ignore_index, label):
    target = np.array([label, 0, label])
    truth = trusted_loss_and_grad(MANY_CLASSES, target, **OPTIONS)
    function = jax.value_and_grad(partial(loss, ignore_index=ignore_index))
    value, gradient = jax.jit(function)(MANY_CLASSES, target.astype(dtype))
    assert_close(value, truth[0])
    assert_close(gradient, truth[1])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "uint32", "int64", "uint64"])
def test_the_largest_value_of_a_type_as_ignore_index(dtype):
    ignore_index = min(np.iinfo(dtype).max, 2**63 - 1)
    target = np.where(TARGET < 0, ignore_index, TARGET).astype(dtype)
    with jax.enable_x64("64" in dtype):
        value = loss(LOGITS, target, ignore_index=ignore_index)
    assert_close(value, trusted_loss_and_grad(LOGITS, TARGET, **OPTIONS)[0])


@pytest.mark.parametrize("label", [2**32 + 1, 2**32 - 100])
def test_a_target_that_jax_would_narrow_is_an_error(label):
    with pytest.raises(ValueError, match=f"target {label} does not fit in int32"):
        loss(LOGITS, np.full(9, label))


def test_dtypes():
    value, gradient = jax.value_and_grad(loss)(jnp.asarray(LOGITS, jnp.bfloat16), TARGET)
    assert (value.dtype, gradient.dtype) == (jnp.float32, jnp.bfloat16)
    with jax.enable_x64():
        assert loss(LOGITS, TARGET).dtype == jnp.float64


def test_only_ignored_rows_give_a_zero_gradient():
    value, gradient = jax.value_and_grad(loss)(LOGITS, np.full(9, -100))
    assert np.isnan(value)
    assert (gradient == 0).all()


def test_a_second_derivative_is_an_error_and_not_zero():
    with pytest.raises(ValueError, match="JVP"):
        jax.hessian(loss)(LOGITS, TARGET)


@pytest.mark.skipif(sys.platform != "linux", reason="sets the CPU affinity")
def test_large_batches_on_one_core_do_not_deadlock():
    # A callback that waits for XLA while it holds XLA's only thread would hang here.
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, jax.numpy as jnp, viewfuse
step = jax.jit(jax.grad(lambda x, y: viewfuse.jax.trusted_loss(x * x, y, consistency_weight=1)))
x, y = jnp.ones((8192, 6, 10)), jnp.zeros(8192, int)
for _ in range(30):
    x -= step(x, y)
assert x[0, 0, 0] > 1
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
