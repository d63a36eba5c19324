import numpy as np
import pytest
import torch

from viewfuse import ops
from viewfuse.numpy import trusted_loss_and_grad

RNG = np.random.default_rng(0)
LOGITS, TARGET = 2 * RNG.standard_normal((9, 3, 4)), np.array([0, 1, 2, 3, -100, 0, 1, 2, 3])
ARRAYS = {"mask": RNG.random((9, 3)) > 0.2, "kl_weight": RNG.random(9)}
OPTIONS = {"consistency_weight": 0.5, "view_loss_weight": 1, "activation": "exp", "loss": "log"}
# A target's type, an ignore_index that the type cannot hold, and the class to which it would wrap.
WRAPPING_INDICES = [
    ("uint8", -100, 156),
    ("uint8", -1, 255),
    ("uint8", 256, 0),
    ("int8", 257, 1),
    ("int8", -255, 1),
    ("uint16", -65535, 1),
    ("int16", 65537, 1),
    ("uint32", -100, 1),
    ("uint32", 2**32 + 1, 1),
    ("int32", 2**32 + 1, 1),
    ("int64", 2**32 + 1, 1),
    ("uint64", -100, 1),
    ("bool", -1, 1),
]
MANY_CLASSES = RNG.standard_normal((3, 2, 256))
SOFT_TARGET, VIEW_WEIGHT = RNG.dirichlet(np.ones(4), 9), RNG.random((9, 3))
BAD_VALUES = [
    ({"target": 2 * SOFT_TARGET}, "probabilities.*Row 0 sums to 2"),
    ({"target": SOFT_TARGET[:, :3]}, r"probabilities of shape \(9, 4\)"),
    ({"view_weight": [1, -1, 1]}, "view_weight must not be negative, got -1 in row 0"),
    ({"view_weight": [1, 1]}, r"view_weight must have shape \(3,\) or \(9, 3\)"),
]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    "layout",
    [
        np.asarray,
        np.asfortranarray,
        np.float32,
        np.float16,
        lambda x: x.astype(">f8"),
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: x.round().astype(int).tolist(),
    ],
)
def test_agrees_with_the_reference(layout, reduction):
    logits = layout(LOGITS)
    loss, gradient = trusted_loss_and_grad(logits, TARGET, reduction=reduction, **ARRAYS, **OPTIONS)
    exact = torch.from_numpy(np.array(logits, dtype=float)).requires_grad_()
    tensors = {name: torch.from_numpy(array) for name, array in ARRAYS.items()}
    truth = ops.trusted_loss(
        exact, torch.tensor(TARGET), reduction=reduction, backend="reference", **tensors, **OPTIONS
    )
    truth.sum().backward()
    assert loss.dtype == gradient.dtype == np.result_type(np.asarray(logits), np.float32)
    np.testing.assert_allclose(loss, truth.detach().numpy(), rtol=1e-5)
    np.testing.assert_allclose(gradient, exact.grad.numpy(), atol=1e-5)


@pytest.mark.parametrize("weight", [VIEW_WEIGHT[0], np.asfortranarray(VIEW_WEIGHT)])
def test_soft_targets_and_view_weights(weight):
    actual = trusted_loss_and_grad(
        LOGITS, SOFT_TARGET, view_weight=weight, return_view_weight_grad=True, **ARRAYS, **OPTIONS
    )
    logits, weight = (torch.tensor(x, requires_grad=True) for x in (LOGITS, weight))
    tensors = {name: torch.from_numpy(array) for name, array in ARRAYS.items()}
    options = OPTIONS | tensors | {"view_weight": weight, "backend": "reference"}
    loss = ops.trusted_loss(logits, torch.tensor(SOFT_TARGET), **options)
    truths = loss.detach(), *torch.autograd.grad(loss, [logits, weight])
    for result, truth in zip(actual, truths, strict=True):
        np.testing.assert_allclose(result, truth.numpy(), atol=1e-7, strict=True)


@pytest.mark.parametrize(("change", "message"), BAD_VALUES)
def test_bad_probabilities_and_view_weights(change, message):
    with pytest.raises(ValueError, match=message):
        trusted_loss_and_grad(LOGITS, **{"target": TARGET} | change, **OPTIONS)


@pytest.mark.parametrize(("dtype", "ignore_index", "label"), WRAPPING_INDICES)
def test_no_class_is_taken_for_ignore_index(dtype, ignore_index, label):
    target = np.array([label, 0, label])
    truth = trusted_loss_and_grad(MANY_CLASSES, target, **OPTIONS)
    result = trusted_loss_and_grad(
        MANY_CLASSES, target.astype(dtype), ignore_index=ignore_index, **OPTIONS
    )
    np.testing.assert_equal(result, truth)


def test_no_rows():
    loss, gradient = trusted_loss_and_grad(LOGITS[:0], TARGET[:0], consistency_weight=1)
    assert np.isnan(loss)
    assert gradient.shape == (0, 3, 4)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"target": TARGET + 1}, ValueError, "target 4 in row 3 is out of range"),
        ({"target": TARGET.astype("u8")}, ValueError, f"target {2**64 - 100} in row 4 is out of"),
        ({"target": TARGET / 2}, TypeError, "target must hold integer class indices"),
        ({"target": TARGET[1:]}, ValueError, "one class index per sample"),
        ({"evidence": LOGITS * 1j}, TypeError, "must be real"),
        ({"kl_weight": np.ones(2)}, ValueError, "kl_weight must have shape"),
        ({"n_threads": 0}, ValueError, "n_threads"),
    ],
)
def test_errors_name_the_cause(change, error, message):
    with pytest.raises(error, match=message):
        trusted_loss_and_grad(**{"evidence": LOGITS, "target": TARGET} | OPTIONS | change)
