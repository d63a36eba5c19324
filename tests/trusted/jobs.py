"""Jobs for the tests of both trainers."""

import numpy as np
from scipy import sparse

from viewfuse.trusted._planning import Candidate


def job_of(model, X, y, sample_weight=None):
    """The job of a fit without calibration."""
    samples = model.set_params(calibration=None)._read_training_data(X, y, sample_weight)
    (job,) = model._plan(samples, None, seed=0).jobs(Candidate(0.01, consistency_weight=0.3))
    return job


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
