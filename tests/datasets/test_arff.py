import re

import numpy as np
import pytest

from viewfuse.datasets import load

FLAGS = "".join(f"@attribute {name} {{0,1}}\n" for name in ["a", "b", "c", "'d e'"])
ROWS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]])
DENSE = "@data\n1,0,1,0\n0,1,0,1\n0,0,1,0\n"
SPARSE = "@data\n{0 1,2 1}\n{1 1,3 1}\n{2 1}\n"
XML = '<labels xmlns="urn:x"><label name="d e"><label name="b"/></label></labels>'

WEATHER = """% a comment
@RELATION\tthe weather
@ATTRIBUTE\tID\tNUMERIC
@attribute sky {sunny, 'light rain', snow} % as seen
@attribute heat integer [0,40]
@attribute windy {no,yes}
@attribute sign {1,-1}
@attribute play {yes,no,maybe}
@data
"""


@pytest.mark.parametrize(
    "rows",
    [
        "007,sunny,1.5,no,1,yes\n8,'light rain',?,yes,-1,no\n% skip\n9,?,0,no,1,yes\n",
        "{0 007,2 1.5}\n{0 8,1 'light rain',2 ?,3 yes,4 -1,5 no}\n{0 9,1 ?}\n",
        "{0 007,2 1.5}\n8,'light rain',?,yes,-1,no\n{0 9,1 ?}\n",
    ],
    ids=["dense", "sparse", "mixed"],
)
def test_id_nominal_features_and_class(rows, write):
    data = load(write(WEATHER + rows, "w.arff"))
    (view,), nan = data.views, np.nan
    expected = [[1, 0, 0, 1.5, 0, 1], [0, 1, 0, nan, 1, -1], [nan, nan, nan, 0, 0, 1]]
    np.testing.assert_array_equal(
        view if isinstance(view, np.ndarray) else view.toarray(), expected
    )
    skies = ["sky=sunny", "sky=light rain", "sky=snow"]
    assert data.feature_names == [[*skies, "heat", "windy=yes", "sign"]]
    assert (data.ids.tolist(), data.y.tolist()) == (["007", "8", "9"], ["yes", "no", "yes"])


@pytest.mark.parametrize("rows", [DENSE, SPARSE])
@pytest.mark.parametrize(("option", "columns"), [("-C 2", [0, 1]), ("-C -2 -split 9", [2, 3])])
def test_meka(option, columns, rows, write):
    data = load(write(f"@relation 'x: {option}'\n{FLAGS}{rows}"))
    np.testing.assert_array_equal(data.y, ROWS[:, columns])
    assert data.view_sizes == (2,)


@pytest.mark.parametrize(
    "name", ["MY-SET.arff", "my-set-train.arff", "my-setTest-2.arff", "my-set_2.arff.txt"]
)
def test_mulan_hierarchy_is_found_by_its_stem(name, write):
    write(XML, "my-set.xml")
    data = load(write(f"@relation x\n{FLAGS}{SPARSE}", name))
    np.testing.assert_array_equal(data.views[0].toarray(), ROWS[:, [0, 2]])
    np.testing.assert_array_equal(data.y, ROWS[:, [1, 3]])
    assert data.label_names == ["b", "d e"]


@pytest.mark.parametrize("written", ["Swainson's", r"Swainson\'s"])
def test_a_label_with_an_apostrophe(written, write):
    xml = write(XML.replace("d e", written), "a.xml")
    flags = re.sub(r"['\"]d e['\"]", lambda _: r"'Swainson\'s'", FLAGS)
    path = write(f"@relation x\n{flags}{DENSE}", "a.arff")
    assert load(path).label_names == load(path, labels=xml).label_names == ["b", "Swainson's"]


def test_mulan_without_its_xml(write):
    path = write(f"@relation x\n{FLAGS}{DENSE}", "a.arff")
    with pytest.raises(ValueError, match="labels="):
        load(path)
    assert load(path, labels=write(XML, "other.xml")).label_names == ["b", "d e"]
    write(XML.replace('"b"', '"z"'), "a.xml")
    with pytest.raises(ValueError, match="lacks: 'z'"):
        load(path)


def test_unknown_labels_mean_no_labels(write):
    data = load(write(f"@relation 'x: -C 2'\n{FLAGS}@data\n?,?,1,0\n?,?,0,1\n"))
    assert (data.y, data.view_sizes) == (None, (2,))


def test_a_nominal_id(write):
    rows = "".join(f"p{i},{i / 2},{i % 2}\n" for i in range(5))
    header = "@attribute protein {p0,p1,p2,p3,p4}\n@attribute a real\n@attribute b {0,1}\n"
    data = load(write(f"@relation x\n{header}@data\n{rows}"))
    assert (data.ids[-1], data.view_sizes, data.y.tolist()) == ("p4", (1,), [0, 1, 0, 1, 0])


def test_a_nominal_that_nearly_names_the_rows_is_no_feature(write):
    names = [f"p{i}" for i in range(30)]
    header = f"@attribute animal {{{','.join(names)}}}\n@attribute a real\n"
    rows = "".join(f"{name},0.5\n" for name in [*names, "p0"])
    with pytest.warns(UserWarning, match="left out .*'animal'|share each value of 'animal'"):
        assert load(write(f"@relation x\n{header}@data\n{rows}")).view_sizes == (1,)


def test_true_and_false(write):
    flags = "@attribute a {FALSE,TRUE}\n@attribute b {TRUE,FALSE}\n@attribute c {FALSE,TRUE}\n"
    rows = "0.5,TRUE,TRUE,FALSE\n1.5,FALSE,FALSE,TRUE\n"
    path = write(f"@relation x\n@attribute f real\n{flags}@data\n{rows}")
    assert load(path).y.tolist() == [[1, 1, 0], [0, 0, 1]]
    assert load(path, labels="b").y.tolist() == ["TRUE", "FALSE"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WEATHER[:90], "cut short"),
        (WEATHER, "no rows"),
        (WEATHER.replace("@attribute heat", "@attribute\nheat") + "{}", "declaration"),
        (WEATHER + "1,sunny,2,no,1,yes\n2,sunny,2", "Line 11 .* cut short"),
        (WEATHER + "{0 1,2 3}\n{0 2,2", "Line 11 .* cut short"),
        (WEATHER + "1,fog,2,no,1,yes\n", "Line 10 .*fog"),
        (WEATHER + "1,sunny,warm,no,1,yes\n", "Line 10 .*warm"),
        (WEATHER + "{2 warm}\n", "Line 10 .*warm"),
        (WEATHER.replace("snow}", "snow") + "{}", "closing brace"),
        (f"@relation 'x: -C 9'\n{FLAGS}{DENSE}", "4 attributes"),
    ],
)
def test_broken_files(text, message, write):
    with pytest.raises(ValueError, match=message):
        load(write(text))


def test_labels_that_a_filter_has_moved(write):
    flags = "".join(f"@attribute {name} {{0,1}}\n" for name in ["cat", "dog", "Class1", "Class2"])
    path = write(f"@relation 'x: -C 2-weka.filters.unsupervised.attribute.Reorder'\n{flags}{DENSE}")
    with pytest.raises(ValueError, match=r"labels 'cat', 'dog', but 'Class1', 'Class2'.*labels="):
        load(path)
    np.testing.assert_array_equal(load(path, labels="Class*").y, ROWS[:, 2:])
