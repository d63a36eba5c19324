import numpy as np
import pytest

from viewfuse.datasets import load

WEATHER = """@relation weather
@attribute id string
@attribute sky {sun,rain,fog}
@attribute heat numeric
@attribute wind {no,yes}
@attribute class {p,q}
@data
a,sun,1.5,no,p
b,?,2.5,yes,q
c,fog,?,yes,q
"""


@pytest.mark.parametrize("view_sizes", [(4, 1), (2, 1)], ids=["indicators", "columns"])
def test_frames_hold_the_columns_that_views_hold_as_indicators(view_sizes, write):
    data = load(write(WEATHER), view_sizes=view_sizes)
    assert data.view_sizes == (4, 1)
    first, second = (frame.fillna({"sky": "", "heat": 0}) for frame in data.frames.values())
    assert first.to_dict("list") == {"sky": ["sun", "", "fog"], "heat": [1.5, 2.5, 0]}
    assert second["wind"].to_dict() == {"a": "no", "b": "yes", "c": "yes"}


def test_text_follows_its_row_through_a_join(write):
    first = write("id,x,class\na,0.5,p\nb,1.5,q\nc,2.5,p\n", "first.csv")
    second = write("id,town\nc,Oslo\na,Lima\n", "second.csv")
    data = load(first, second, id_column="id", views={"x": "x", "home": "town"})
    assert data.frames["home"]["town"].fillna("").tolist() == ["Lima", "", "Oslo"]
    np.testing.assert_array_equal(data.views[1].ravel(), [0, np.nan, 1])
    assert np.shares_memory(data.frames["x"].to_numpy(), data.views[0])
