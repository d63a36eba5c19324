import pytest
import torch

from tests.ops.backends import on_each_backend, random_batch, upstream_for
from tests.test_numpy import WRAPPING_INDICES
from viewfuse import ops


@pytest.mark.parametrize("classes", [5, 131])
@pytest.mark.parametrize("fusion", ["sum", "dempster"])
@pytest.mark.parametrize(
    ("activation", "value"),
    [(None, -1e-3), (None, -5), (None, torch.inf), ("softplus", torch.inf)]
    + [(activation, torch.nan) for activation in (None, "relu", "softplus", "exp")],
)
def test_bad_evidence_gives_nan_in_its_own_row_alone(backend, activation, value, fusion, classes):
    evidence, target = random_batch(4, 3, classes, activation=activation)
    evidence[2, 1, -1] = value
    is_bad = torch.tensor([False, False, True, False])
    options = {"activation": activation, "fusion": fusion}
    loss, gradient = backend.with_gradient(
        ops.trusted_loss, evidence, target, consistency_weight=1, reduction="none", **options
    )
    consistency = backend(
        ops.opinion_entropy_loss, evidence, activation=activation, reduction="none"
    )
    for result in (loss, consistency, *vars(backend(ops.opinion, evidence, **options)).values()):
        assert result[is_bad].isnan().all()
        assert result[~is_bad].isfinite().all()
    assert gradient[is_bad].isnan().any()
    assert gradient[~is_bad].isfinite().all()


@pytest.mark.parametrize("value", [torch.inf, torch.nan])
def test_the_gradient_of_a_sum_marks_the_same_rows_as_its_value(backend, value):
    logits = torch.randn(4, 3, 5)
    logits[2, 1, -1] = value
    fused, gradient = backend.with_gradient(ops.accumulate_evidence, logits, activation="softplus")
    assert gradient[2].isnan().any()
    truth = logits.sigmoid() * upstream_for(fused)[:, None]
    torch.testing.assert_close(gradient[[0, 1, 3]], truth[[0, 1, 3]])


@pytest.mark.parametrize("activation", ["relu", "softplus", "exp"])
def test_a_logit_of_minus_infinity_is_no_evidence(backend, activation):
    logits = torch.tensor([[[-torch.inf, 1.0]]])
    fused, gradient = backend.with_gradient(ops.accumulate_evidence, logits, activation=activation)
    assert fused[0, 0] == gradient[0, 0, 0] == 0


@pytest.mark.parametrize("label", [-1, 5, 2**32 + 1])
@on_each_backend
def test_target_out_of_range(backend, label):
    evidence, target = random_batch(3, 2, 5)
    target[1] = label
    if backend.name == "triton":
        losses = backend(ops.dirichlet_mse_loss, evidence, target, reduction="none")
        assert losses.isnan().tolist() == [False, True, False]
        assert backend(ops.dirichlet_mse_loss, evidence, target).isnan()
    else:
        with pytest.raises(ValueError, match=f"target {label} in row 1 is out of range for 5"):
            backend(ops.dirichlet_mse_loss, evidence, target)


def with_bad_row(good, bad):
    return torch.tensor([good, bad, good])


THIRDS = [1 / 3] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": with_bad_row(THIRDS, [0.5, 0.5, 0.5])}, "probabilities.*Row 1 sums to 1.5"),
        ({"target": with_bad_row(THIRDS, [1.5, -0.5, 0])}, "probabilities.*lowest value is -0.5"),
        ({"target": with_bad_row(THIRDS, [torch.nan, 1, 0])}, "probabilities.*sums to nan"),
        ({"view_weight": with_bad_row([1, 1], [2, -0.1])}, "view_weight .* -0.1 in row 1"),
        ({"kl_weight": with_bad_row(1, -0.5)}, "kl_weight must not be negative, got -0.5 in row 1"),
    ],
)
@on_each_backend
def test_bad_probabilities_and_negative_weights(backend, change, message):
    evidence, target = random_batch(3, 2, 3)
    options = {"target": target, "consistency_weight": 1, "reduction": "none"} | change
    if backend.name == "triton":  # which never waits for the device, unless it is asked to
        losses = backend(ops.trusted_loss, evidence, **options)
        assert losses.isnan().tolist() == [False, True, False]
    with (
        torch.autograd.set_detect_anomaly(backend.name == "triton"),
        pytest.raises(ValueError, match=message),
    ):
        backend(ops.trusted_loss, evidence, **options)


@on_each_backend
def test_a_view_weight_that_overflowed_gives_nan_and_no_error(backend):
    evidence, target = random_batch(3, 2, 3)
    weight = torch.tensor([[torch.nan, 1], [1, 1], [1, torch.inf]])
    options = {"view_weight": weight, "consistency_weight": 0, "reduction": "none"}
    losses = backend(ops.trusted_loss, evidence, target, **options)
    assert losses.isnan().tolist() == [True, False, True]


@pytest.mark.parametrize("operator", [ops.opinion, ops.accumulate_evidence])
def test_an_opinion_refuses_a_negative_view_weight(operator):
    with pytest.raises(ValueError, match="view_weight must not be negative"):
        operator(torch.ones(3, 2, 3), view_weight=[1, -1])


@pytest.mark.parametrize(
    ("activation", "value", "advice"),
    [
        (None, -0.25, "must not be negative: for logits, pass an activation"),
        ("softplus", torch.inf, "must be finite"),
        ("exp", torch.nan, "say so in the mask"),
    ],
)
@on_each_backend
def test_anomaly_mode_names_bad_evidence(backend, activation, value, advice):
    evidence, target = random_batch(4, 3, 5, dtype=torch.bfloat16)
    mask = torch.arange(12).view(4, 3) != 1
    evidence[0, 1] = evidence[1] = torch.nan  # in a missing view, and in an ignored row
    target[1] = -100
    options = {"activation": activation, "mask": mask}
    with torch.autograd.set_detect_anomaly(True):
        assert backend(ops.dirichlet_mse_loss, evidence, target, **options).isfinite()
        evidence[2, 1, 4] = value
        message = rf"evidence\[2, 1, 4\] is {value}.*{advice}"
        with pytest.raises(RuntimeError, match=message):
            backend(ops.dirichlet_mse_loss, evidence, target, **options)
        evidence[1] = 1
        with pytest.raises(RuntimeError, match=message):
            backend(ops.opinion, evidence, **options)


@pytest.mark.parametrize(("dtype", "ignore_index", "label"), WRAPPING_INDICES)
@on_each_backend
def test_no_class_is_taken_for_ignore_index(backend, dtype, ignore_index, label):
    evidence, target = torch.rand(3, 1, 256), torch.tensor([label, 0, label])
    truth = backend(ops.dirichlet_mse_loss, evidence, target)
    target = target.to(getattr(torch, dtype))
    assert backend(ops.dirichlet_mse_loss, evidence, target, ignore_index=ignore_index) == truth


@pytest.mark.parametrize("ignore_index", [-100, -1])
def test_a_huge_unsigned_target_is_not_taken_for_ignore_index(ignore_index):
    evidence = torch.rand(2, 1, 3)
    target = torch.tensor([0, 2**64 + ignore_index], dtype=torch.uint64)

    def losses(x, y):
        return ops.dirichlet_mse_loss(x, y, ignore_index=ignore_index, reduction="none")

    with pytest.raises(ValueError, match=f"target {2**64 + ignore_index} in row 1 is out of range"):
        losses(evidence, target)
    # Under vmap, as on a GPU, the values cannot be looked at.
    assert torch.vmap(losses)(evidence[None], target[None]).isnan().tolist() == [[False, True]]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"evidence": torch.ones(4, 5)}, ValueError, r"\(samples, views, classes\), got \(4, 5\)"),
        ({"evidence": [torch.ones(4, 5)]}, TypeError, "torch.stack"),
        ({"evidence": torch.ones(4, 3, 5).long()}, TypeError, "torch.int64"),
        ({"evidence": torch.ones(4, 33, 5)}, ValueError, "1 to 32 views, got 33"),
        ({"evidence": torch.ones(4, 0, 5)}, ValueError, "1 to 32 views, got 0"),
        ({"evidence": torch.ones(4, 3, 1)}, ValueError, "classes, got 1"),
        ({"evidence": torch.ones(1).expand(4, 3, 2**20 + 1)}, ValueError, "to 1048576 classes"),
        ({"target": None}, TypeError, "target is None"),
        ({"target": torch.zeros(4)}, TypeError, "integer class indices"),
        ({"target": torch.ones(4, 4) / 4}, ValueError, r"probabilities of shape \(4, 5\)"),
        ({"target": torch.eye(4, 5).long()}, ValueError, "only in a floating-point type"),
        ({"view_weight": torch.ones(4)}, ValueError, r"shape \(3,\) or \(4, 3\), got \(4,\)"),
        ({"view_weight": 0.5}, ValueError, r"view_weight must have shape \(3,\)"),
        ({"view_weight": torch.ones(3, device="meta")}, ValueError, "view_weight is on meta"),
        ({"target": torch.zeros(4, 1).long()}, ValueError, r"shape \(4,\), got \(4, 1\)"),
        ({"target": torch.zeros(4, device="meta").long()}, ValueError, "target is on meta"),
        ({"mask": torch.ones(4, 3)}, TypeError, "mask must be boolean"),
        ({"mask": torch.ones(3, 4).bool()}, ValueError, r"mask must have shape \(4, 3\)"),
        ({"kl_weight": torch.ones(3)}, ValueError, r"kl_weight must have shape \(\) or \(4,\)"),
        ({"kl_weight": -1}, ValueError, "kl_weight must be finite and not negative"),
        ({"consistency_weight": torch.nan}, ValueError, "consistency_weight must be finite"),
        *(
            ({name: "other"}, ValueError, f"{name} must be one of")
            for name in ("activation", "fusion", "loss", "consistency", "reduction", "backend")
        ),
    ],
)
def test_errors_name_the_cause(change, error, message):
    evidence, target = random_batch(4, 3, 5)
    with pytest.raises(error, match=message):
        ops.trusted_loss(
            **{"evidence": evidence, "target": target, "consistency_weight": 1} | change
        )


@pytest.mark.parametrize("base_rate", [[0.5, 0.5], [1, 1, 1], [1.5, -0.5, 0]])
def test_bad_base_rate(base_rate):
    with pytest.raises(ValueError, match="base_rate must"):
        ops.opinion(torch.ones(4, 2, 3), base_rate=base_rate)


def test_a_named_backend_never_falls_back(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(ValueError, match="backend='triton' cannot run on cpu"):
        ops.accumulate_evidence(torch.ones(1, 2, 3), backend="triton")
    with pytest.raises(ValueError, match="backend='cpp' runs on the CPU"):
        ops.accumulate_evidence(torch.ones(1, 2, 3, device="meta"), backend="cpp")
