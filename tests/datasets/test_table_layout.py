import numpy as np
import pandas as pd
import pytest

from viewfuse.datasets import load

N = 60
rng = np.random.default_rng(0)
KINDS = {
    "f": lambda: rng.normal(size=N).round(3),
    "b": lambda: rng.integers(2, size=N),
    "c": lambda: rng.integers(1, 5, size=N),
    "t": lambda: rng.choice(["red", "green", "blue"], N),
    "n": lambda: rng.integers(5000, size=N),
    "a": lambda: rng.integers(20, 35, size=N),
    "r": lambda: np.arange(N) + 1,
}


def table(kinds, names):
    """Columns that are fractions, binary, codes, text, large numbers, ages or row numbers."""
    names = names.split() if names else list("pqrstuvw")[: len(kinds)]
    return pd.DataFrame({name: KINDS[kind]() for name, kind in zip(names, kinds, strict=True)})


@pytest.mark.parametrize(
    ("kinds", "names", "labels"),
    [
        ("ffc", "", "r"),
        ("fft", "", "r"),
        ("ffbbb", "", "r s t"),
        ("fcf", "p Label r", "Label"),
        ("cfc", "class q r", "class"),
        ("nnc", "x y target", "target"),
        ("fbbb", "p q label_a label_b", "label_a label_b"),
        ("bbf", "Class1 Class2 r", "Class1 Class2"),
        ("ffc", "V1 V2 V3", "V3"),
        ("ccc", "pixel1 pixel2 pixel3", ""),
        ("fff", "x y z", ""),
        ("fbn", "", ""),
        ("ffa", "", ""),
    ],
)
def test_which_columns_are_labels(kinds, names, labels, write):
    frame = table(kinds, names).head(40)
    data = load(write(frame))
    assert (data.label_names or []) == labels.split()
    np.testing.assert_allclose(data.views[0], frame.drop(columns=labels.split()))
    if labels:
        np.testing.assert_array_equal(data.y, frame[labels.split()].squeeze())


@pytest.mark.parametrize(
    ("kinds", "names"),
    [
        ("bbbb", ""),
        ("ffbb", ""),
        ("bfbbb", ""),
        ("cff", ""),
        ("bbbff", ""),
        ("tfc", ""),
        ("ftf", ""),
        ("fcc", "p label target"),
        ("bbbb", "car class cloud sky"),
        ("ff", "p target"),
    ],
)
def test_doubtful_labels_are_asked_for(kinds, names, write):
    with pytest.raises(ValueError, match=r"unclear.*labels="):
        load(write(table(kinds, names)))


@pytest.mark.parametrize(
    ("kinds", "names", "rivals"),
    [("bfft", "survived a b colour", "survived colour"), ("fbt", "", "q r"), ("ftt", "", "q r")],
)
def test_a_guess_with_a_rival_is_refused(kinds, names, rivals, write):
    path, (first, second) = write(table(kinds, names)), rivals.split()
    with pytest.raises(ValueError, match=f"'{first}', '{second}'.*labels="):
        load(path)
    assert load(path, labels=first).label_names == [first]


@pytest.mark.parametrize("labels", ["-2:", slice(2, None), ["S ", -2], "[rs]"])
def test_ways_to_name_labels(labels, write):
    data = load(write(table("bbbb", "")), labels=labels)
    assert (sorted(data.label_names), data.feature_names) == (["r", "s"], [["p", "q"]])


def test_saying_that_there_are_no_labels(write):
    assert load(write(table("ffc", "")), labels=False).view_sizes == (3,)
    data = load(write(table("ffc", "p q label")), labels=False)
    assert (data.view_sizes, data.y, data.unused) == ((2,), None, ["label"])


def test_an_empty_label_column_means_no_labels(write):
    data = load(write(table("ff", "").assign(label="")))
    assert (data.view_sizes, data.y) == ((2,), None)


@pytest.mark.parametrize("emptied", "rtv")
@pytest.mark.parametrize("header", [True, False])
def test_an_emptied_label_among_others_is_not_lost(emptied, header, write):
    frame = table("ffbbbbb", "").assign(**{emptied: ""})
    with pytest.raises(ValueError, match="labels="):
        load(write(frame.to_csv(index=False, header=header)))


def test_a_last_separator_without_a_header_is_settled_by_labels(write):
    frame = table("ffbbb", "")
    path = write(frame.assign(end="").to_csv(index=False, header=False))
    with pytest.raises(ValueError, match=r"ends in a separator.*labels="):
        load(path)
    np.testing.assert_array_equal(load(path, labels="-3:").y, frame.iloc[:, 2:])
    assert load(path, labels=False).view_sizes == (5,)


def test_flags_that_the_views_leave_over_are_labels(write):
    assert load(write(table("ffbbb", "")), views=["p", "q"]).label_names == ["r", "s", "t"]
    with pytest.raises(ValueError, match="unclear"):
        load(write(table("bbbbb", "")), views=["p", "q"])


def test_one_hot_columns_are_classes(write):
    frame = table("fft", "")
    data = load(write(pd.get_dummies(frame, prefix="", prefix_sep="")))
    assert data.y.tolist() == frame.r.tolist()


def test_text_and_ids_are_never_features_silently(write):
    assert load(write(table("rfc", ""))).view_sizes == (1,)
    frame = table("fc", "p class").assign(note=[f"seen {i} times" for i in range(N)])
    with pytest.warns(UserWarning, match="left out .*'note'.*text="):
        data = load(write(frame))
    assert (data.view_sizes, data.unused) == ((1,), ["note"])
    assert load(write(frame), text="note").frames["table"]["note"].tolist() == [*frame.note]
    with pytest.warns(UserWarning, match="looks like an id"):
        load(write(table("nfc", "")))


def test_views_by_columns(write):
    frame = table("fffftc", "mfcc1 mfcc2 tempo beat note class")
    data = load(write(frame), views={"timbre": "MFCC*", "rhythm": ["beat", "tempo"]})
    assert data.view_names == ["timbre", "rhythm"]
    np.testing.assert_allclose(data.views[1], frame[["beat", "tempo"]])
    assert load(write(frame), views=["note"]).frames["note"]["note"].tolist() == [*frame["note"]]
    with pytest.raises(ValueError, match="Nothing matches"):
        load(write(frame), views=["absent"])
    with pytest.raises(ValueError, match="more than one view"):
        load(write(frame), views=["mfcc*", "mfcc1"])
    with pytest.raises(ValueError, match="label and also a feature"):
        load(write(frame), views=[["beat", "class"]], labels="class")


def test_views_by_widths(write):
    path = write(table("fffc", ""))
    assert load(path, view_sizes=[1, 2]).feature_names == [["p"], ["q", "r"]]
    for sizes in ([2, 2], [0, 3], 3):
        with pytest.raises(ValueError, match="view_sizes"):
            load(path, view_sizes=sizes)


def test_a_remark_that_never_varies_is_not_the_class(frame, write):
    with pytest.warns(UserWarning, match="'remarks'"):
        data = load(write(frame.assign(remarks="checked")))
    assert data.y.tolist() == frame["genre"].tolist()


def test_text_that_repeats_is_a_category(write):
    frame = table("ftc", "p colour class").assign(smoker=["Y", "N"] * 30, stroke="N")
    data = load(write(frame))
    assert data.frames["table"].equals(
        frame.drop(columns="class").astype(data.frames["table"].dtypes)
    )
    assert data.view_sizes == (6,)


def test_sizes_that_count_only_the_numbers_leave_the_text_out(write):
    with pytest.warns(UserWarning, match="left out .*'colour'"):
        data = load(write(table("ftfc", "p colour q class")), view_sizes=[1, 1])
    assert data.feature_names == [["p"], ["q"]]
