"""The losses of docs/research-code.md, against plain PyTorch that uses nothing of viewfuse."""

from functools import partial
from itertools import permutations

import pytest
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch.distributions import Categorical, Dirichlet, kl_divergence

from tests.manual import ROOT, blocks


@pytest.fixture(scope="module")
def page():
    names = {}
    exec("\n".join(blocks(ROOT / "docs" / "research-code.md", "python")), names)
    return names


def masses(evidence):
    """Belief (N, K) and uncertainty (N, 1)."""
    strength = (evidence + 1).sum(1, keepdim=True)
    return evidence / strength, evidence.shape[1] / strength


def digamma_and_kl(evidence, target, annealing):
    alpha, onehot = evidence + 1, F.one_hot(target, evidence.shape[1])
    risk = alpha.sum(1).digamma() - (onehot * alpha).sum(1).digamma()
    misleading, uniform = Dirichlet(evidence * (1 - onehot) + 1), Dirichlet(torch.ones_like(alpha))
    return risk + annealing * kl_divergence(misleading, uniform)


def squared_error(evidence, target):
    opinion = Dirichlet(evidence + 1)
    return ((F.one_hot(target, evidence.shape[1]) - opinion.mean) ** 2 + opinion.variance).sum(1)


def jensen_shannon(first, second):
    p, q = Dirichlet(first + 1).mean, Dirichlet(second + 1).mean
    middle, left, right = (Categorical(r).entropy() for r in ((p + q) / 2, p, q))
    return (middle - (left + right) / 2) / p.new_tensor(2).log()


def conflict(first, second):
    distance = (Dirichlet(first + 1).mean - Dirichlet(second + 1).mean).abs().sum(1) / 2
    return distance * masses(first)[0].sum(1) * masses(second)[0].sum(1)


def disagreement(measure, views):
    return sum(measure(*pair) for pair in permutations(views, 2)) / (len(views) - 1)


def plain_tmc(evidence, target, annealing):
    views = evidence.unbind(1)
    belief, doubt = masses(views[0])
    for b, u in map(masses, views[1:]):
        clash = (belief * (b.sum(1, keepdim=True) - b)).sum(1, keepdim=True)
        belief, doubt = (belief * b + belief * u + b * doubt) / (1 - clash), doubt * u / (1 - clash)
    fused = belief * belief.shape[1] / doubt
    return sum(digamma_and_kl(e, target, annealing) for e in [*views, fused]).mean()


def plain_ecml(evidence, target, annealing, gamma=1.0, in_pairs=False):
    views = evidence.unbind(1)
    count = len(views)
    # In pairs, a view is halved on joining and once per later view. The first two join together.
    weights = [0.5 ** (count - max(v, 1)) if in_pairs else 1 / count for v in range(count)]
    fused = sum(weight * view for weight, view in zip(weights, views, strict=True))
    losses = torch.stack([digamma_and_kl(e, target, annealing) for e in [*views, fused]])
    return losses.mean() + gamma * disagreement(conflict, views).mean()


PLAIN = {
    "tmc_loss": plain_tmc,
    "ecml_loss": plain_ecml,
    "published_ecml_loss": partial(plain_ecml, in_pairs=True),
}


def batch(n_views):
    generator = torch.Generator().manual_seed(n_views)
    logits = 3 * torch.randn(40, n_views, 7, dtype=torch.float64, generator=generator)
    return F.softplus(logits).requires_grad_(), torch.randint(7, (40,), generator=generator)


def assert_same_value_and_gradients(actual, expected, *inputs):
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, inputs)],
        [expected, *torch.autograd.grad(expected, inputs)],
        rtol=1e-8,
        atol=1e-10,
    )


@pytest.mark.parametrize("n_views", [2, 3, 6])
@pytest.mark.parametrize("annealing", [0, 0.3])
@pytest.mark.parametrize("name", PLAIN)
def test_a_papers_loss(page, name, annealing, n_views):
    evidence, target = batch(n_views)
    arguments = (evidence, target, annealing) + (() if name == "tmc_loss" else (0.7,))
    assert_same_value_and_gradients(page[name](*arguments), PLAIN[name](*arguments), evidence)


@pytest.mark.parametrize(("n_views", "differs"), [(2, False), (3, True), (6, True)])
def test_averaging_in_pairs_matters_from_three_views(page, n_views, differs):
    evidence, target = batch(n_views)
    mean, in_pairs = (
        torch.autograd.grad(page[name](evidence, target, 0.3), evidence)[0]
        for name in ("ecml_loss", "published_ecml_loss")
    )
    assert ((mean - in_pairs).norm() > 0.01 * in_pairs.norm()) == differs


def training_curve(loss_function, steps=40):
    torch.manual_seed(0)
    pixels, digits = (torch.tensor(array[:200]) for array in load_digits(return_X_y=True))
    views = (pixels.float() / 16).chunk(3, dim=1)
    heads = torch.nn.ModuleList(torch.nn.Linear(view.shape[1], 10) for view in views)
    optimizer, curve = torch.optim.Adam(heads.parameters(), lr=5e-2), []
    for step in range(steps):
        logits = torch.stack([head(view) for head, view in zip(heads, views, strict=True)], dim=1)
        loss = loss_function(F.softplus(logits), digits, step / 1000)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    return curve


@pytest.mark.parametrize("name", ["tmc_loss", "published_ecml_loss"])
def test_same_training_curve(page, name):
    plain = training_curve(PLAIN[name])
    assert plain[-1] < 0.9 * plain[0]
    assert training_curve(page[name]) == pytest.approx(plain, rel=1e-3)


def test_own_fusion_rule(page):
    evidence, target = batch(3)
    views, fusion = evidence.unbind(1), page["FusionByClass"](3, 7).double()
    fusion.load_state_dict({"scores": torch.linspace(-2, 3, 21).sin().view(3, 7)})
    fused = torch.einsum("vk,nvk->nk", fusion.scores.softmax(0), evidence)
    rows = sum(squared_error(e, target) for e in [fused, *views])
    expected = (rows + 0.1 * disagreement(jensen_shannon, views)).mean()
    actual = page["loss_with_fusion"](fusion, evidence, target)
    assert_same_value_and_gradients(actual, expected, evidence, fusion.scores)


def test_own_loss_term(page):
    evidence, target = batch(3)
    views, is_wrong = evidence.unbind(1), 1 - F.one_hot(target, 7)
    penalty = sum((Dirichlet(e + 1).mean * is_wrong).sum(1) * masses(e)[0].sum(1) for e in views)
    rows = squared_error(sum(views), target) + 0.1 * disagreement(jensen_shannon, views)
    expected = (rows + 0.5 * penalty / len(views)).mean()
    assert_same_value_and_gradients(page["loss_with_penalty"](evidence, target), expected, evidence)
