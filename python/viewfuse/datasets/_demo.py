"""Small real data that needs no download: scikit-learn's copy of the UCI optical digits.

The 1797 images of 8 by 8 pixels were collected by E. Alpaydin and C. Kaynak.
"""

import numpy as np

from ._dataset import Dataset

VIEW_NAMES = ["top", "middle", "bottom"]

_DIGITS_WITH = {
    "even": [0, 2, 4, 6, 8],
    "greater than four": [5, 6, 7, 8, 9],
    "has a loop": [0, 6, 8, 9],
    "prime": [2, 3, 5, 7],
    "straight strokes": [1, 4, 7],
}
LABEL_NAMES = list(_DIGITS_WITH)


def digit_views(*, multilabel: bool = False) -> tuple[list[np.ndarray], np.ndarray]:
    """Bands of 3, 2 and 3 pixel rows as views, with the digit or its (1797, 5) `LABEL_NAMES`."""
    from sklearn.datasets import load_digits

    pixels, digit = load_digits(return_X_y=True)
    views = [np.ascontiguousarray(band) for band in np.hsplit(pixels, [24, 40])]
    if not multilabel:
        return views, digit
    return views, np.column_stack([np.isin(digit, on) for on in _DIGITS_WITH.values()]).astype(int)


def demo_digits(*, multilabel: bool = False) -> Dataset:
    """1797 small images of digits, cut into three views: their top, middle and bottom.

    Parameters
    ----------
    multilabel : bool
        Whether `y` holds five properties of each digit, such as being even, and not the digit.
    """
    views, y = digit_views(multilabel=multilabel)
    label_names = LABEL_NAMES if multilabel else None
    return Dataset(views=views, view_names=VIEW_NAMES, y=y, label_names=label_names)
