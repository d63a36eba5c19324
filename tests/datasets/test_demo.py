import numpy as np
from sklearn.datasets import load_digits

from viewfuse.datasets._demo import LABEL_NAMES, VIEW_NAMES, digit_views


def test_views_cover_the_image():
    views, _ = digit_views()
    assert len(views) == len(VIEW_NAMES)
    np.testing.assert_array_equal(np.hstack(views), load_digits().data)


def test_labels_follow_from_the_digit():
    (_, digit), (_, Y) = digit_views(), digit_views(multilabel=True)
    np.testing.assert_array_equal(Y[:, LABEL_NAMES.index("even")], digit % 2 == 0)
    assert Y.any(axis=1).all()
