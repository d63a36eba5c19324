"""The papers' formulas for one sample, word for word, with digits enough that nothing cancels."""

import mpmath as mp
import torch


def fuse(views, fusion):
    classes = len(views[0])
    columns = list(zip(*views, strict=True))
    if fusion == "dempster":
        return [classes * (mp.fprod(1 + e / classes for e in column) - 1) for column in columns]
    return [mp.fsum(column) / (len(views) if fusion == "mean" else 1) for column in columns]


def probability(evidence):
    strength = mp.fsum(evidence) + len(evidence)
    return [(e + 1) / strength for e in evidence]


def prediction_loss(evidence, target, loss):
    strength = mp.fsum(evidence) + len(evidence)
    if loss == "mse":
        return mp.fsum(
            ((k == target) - p) ** 2 + p * (1 - p) / (strength + 1)
            for k, p in enumerate(probability(evidence))
        )
    function = mp.digamma if loss == "digamma" else mp.log
    return function(strength) - function(evidence[target] + 1)


def kl(evidence, target):
    alpha = [mp.mpf(1) if k == target else e + 1 for k, e in enumerate(evidence)]
    total = mp.fsum(alpha)
    whole = mp.loggamma(total) - mp.loggamma(len(alpha)) - (total - len(alpha)) * mp.digamma(total)
    return whole + mp.fsum((a - 1) * mp.digamma(a) - mp.loggamma(a) for a in alpha)


def disagreement(first, second, consistency):
    p, q = probability(first), probability(second)
    if consistency == "conflict":
        certainty = mp.fprod(mp.fsum(e) / (mp.fsum(e) + len(e)) for e in (first, second))
        return mp.fsum(abs(a - b) for a, b in zip(p, q, strict=True)) / 2 * certainty

    def entropy(shares):
        return -mp.fsum(x * mp.log(x, 2) for x in shares)

    return entropy([(a + b) / 2 for a, b in zip(p, q, strict=True)]) - (entropy(p) + entropy(q)) / 2


def trusted_loss(
    views,
    target,
    *,
    consistency_weight,
    view_loss_weight=0,
    kl_weight=0,
    view_weight=None,
    loss="mse",
    consistency="entropy",
    average_opinions=False,
    activation=None,
    fusion="sum",
):
    activate = {
        None: lambda z: z,
        "relu": lambda z: max(z, 0),
        "softplus": lambda z: mp.log1p(mp.exp(z)),
        "exp": lambda z: mp.exp(min(z, 10)),
    }[activation]
    views = [[mp.mpf(activate(z)) for z in view] for view in views]

    shares = list(enumerate(target)) if isinstance(target, list) else [(target, 1)]

    def opinion_loss(e):
        return mp.fsum(
            share * (prediction_loss(e, y, loss) + (kl_weight and kl_weight * kl(e, y)))
            for y, share in shares
        )

    weights = view_weight or [1] * len(views)
    weighted = [[w * e for e in view] for w, view in zip(weights, views, strict=True)]
    total = opinion_loss(fuse(weighted, fusion))
    if view_loss_weight:
        total += view_loss_weight * mp.fsum(map(opinion_loss, views))
    if average_opinions:
        total /= 1 + view_loss_weight * len(views)
    if consistency_weight:
        pairs = [disagreement(a, b, consistency) for i, a in enumerate(views) for b in views[:i]]
        total += consistency_weight * 2 * mp.fsum(pairs) / (len(views) - 1)
    return total


def values_and_gradients(evidence, target, *, digits=100, **options):
    """Each sample's loss (N,), and its gradient (N, V, K) by a tiny forward difference."""
    values, gradients = [], []
    with mp.workdps(digits):
        step = mp.mpf(10) ** -25
        for sample, label in zip(evidence.tolist(), target.tolist(), strict=True):
            views = [[mp.mpf(x) for x in view] for view in sample]
            value = trusted_loss(views, label, **options)
            values.append(float(value))
            for view in views:
                for k, original in enumerate(view):
                    view[k] = original + step
                    gradients.append(float((trusted_loss(views, label, **options) - value) / step))
                    view[k] = original
    values, gradients = (torch.tensor(x, dtype=torch.float64) for x in (values, gradients))
    return values, gradients.reshape(evidence.shape)


def view_weight_gradients(evidence, target, view_weight, *, digits=100, **options):
    """Each sample's derivative by its views' weights, (N, V)."""
    gradients = []
    with mp.workdps(digits):
        step = mp.mpf(10) ** -40
        for sample, label in zip(evidence.tolist(), target.tolist(), strict=True):
            views = [[mp.mpf(x) for x in view] for view in sample]
            value = trusted_loss(views, label, view_weight=view_weight, **options)
            for v in range(len(views)):
                moved = [w + step * (v == i) for i, w in enumerate(view_weight)]
                change = trusted_loss(views, label, view_weight=moved, **options) - value
                gradients.append(float(change / step))
    return torch.tensor(gradients, dtype=torch.float64).reshape(evidence.shape[:2])
