"""Jobs for the tests of both trainers, and other shared helpers."""

import numpy as np
from scipy import sparse

from viewfuse._features.splits import Features
from viewfuse._members.recipes import network_views, networks_job
from viewfuse._members.settings import Candidate, NetworkSettings
from viewfuse._model import OPINION_FIELDS
from viewfuse.trusted import _device


def job_of(model, X, y, sample_weight=None):
    """The job of a fit on all rows, whose trainer does the scaling itself."""
    samples, _, settings = model._read_training_data(X, y, sample_weight, None)
    samples, networks = samples.weighted(getattr(model, "class_weight", None)), settings.networks
    features = Features.fit(samples, settings.scalings, networks.compact_wide_views, 1)
    views = network_views(networks, len(features.scalers), [], len(features.scalers) > 1)
    candidate = Candidate(learning_rate=0.01, consistency_weight=0.3)
    return networks_job(networks, candidate, features, samples, views, seed=0)


def train(jobs, device, n_jobs):
    return _device.train(jobs, NetworkSettings(device=device, n_jobs=n_jobs))


def fields_of(opinion):
    return {name: getattr(opinion, name) for name in OPINION_FIELDS}


def weights_of(networks):
    return np.concatenate([a.ravel() for own in networks for layer in own.layers for a in layer])


def word_counts(y, width, words_per_row=30, telling_share=0.2, telling_words=40):
    """Synthetic documents: common and rare words, of which a few depend on the class."""
    rng, classes = np.random.default_rng(1), y.max() + 1
    words = (rng.zipf(1.15, (len(y), words_per_row)) - 1) % width
    telling = rng.integers(100, 100 + telling_words, words.shape) * classes + y[:, None]
    words = rng.permutation(width)[
        np.where(rng.random(words.shape) < telling_share, telling, words)
    ]
    rows = np.repeat(np.arange(len(y)), words_per_row)
    return sparse.csr_array((np.ones(words.size), (rows, words.ravel())), shape=(len(y), width))
