import numpy as np
import pytest
from scipy import sparse

from viewfuse.cli._blanks import feature_means, fill_blanks

nan = np.nan


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_blank_cells_take_the_mean_and_missing_rows_stay(form):
    cells = [[nan, 0, nan], [nan, nan, nan], [4, 3, nan], [0, nan, nan]]
    view = form(np.array(cells))
    filled = fill_blanks(view, feature_means(view))
    expected = [[2, 0, 0], [nan, nan, nan], [4, 3, 0], [0, 1.5, 0]]
    np.testing.assert_array_equal(sparse.csr_array(filled).toarray(), expected)
    np.testing.assert_array_equal(sparse.csr_array(view).toarray(), cells)
