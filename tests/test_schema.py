"""Named views, categories, text and blank cells, through both kinds of estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import viewfuse
from viewfuse import CISFClassifier, CISFClassifierCV, TrustedClassifier, TrustedClassifierCV
from viewfuse._data.fitting import fit_schema

N = 90
VIEWS = {"clinic": ["age", "sex", "site"], "rna": "g*"}
SHORT = {"hidden_layer_sizes": (8,), "max_epochs": 15, "batch_size": 30, "random_state": 0}
y = np.arange(N) % 3


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(N, 3)) + 2 * np.eye(3)[y]
    mood = np.where(rng.random(N) < 0.8, y, rng.integers(3, size=N))
    return pd.DataFrame(genes, columns=["g1", "g2", "g3"]).assign(
        age=rng.normal(50, 9, N),
        sex=rng.choice(["f", "m"], N),
        site=rng.choice([10, 20, 30], N),
        note=np.array(["slept well", "slept badly", "has a cough"])[mood],
    )


@pytest.fixture(params=["cisf", "trusted"])
def make(request):
    if request.param == "cisf":
        return CISFClassifier
    return lambda *sizes, **options: TrustedClassifier(*sizes, **SHORT | options)


@pytest.fixture
def model(make, frame):
    return make(views=VIEWS, categorical="site", text="note").fit(frame, y)


def scores(model, X):
    return (getattr(model, "predict_proba", None) or model.decision_function)(X)


def assert_same(model, X, other):
    assert_allclose(scores(model, X), scores(model, other), atol=1e-6)


def test_the_encoding_is_one_hot_and_tf_idf(frame):
    frame.loc[0, "sex"], frame.loc[1, "note"] = None, " "
    schema, views = fit_schema(frame, views=VIEWS, categorical="site", text="note")
    clinic, rna, note = views.matrices
    expected = pd.get_dummies(frame[VIEWS["clinic"]], columns=["sex", "site"]).to_numpy(float)
    expected[0, 1:3] = np.nan
    assert_array_equal(clinic, expected)
    assert_array_equal(rna, frame[["g1", "g2", "g3"]])
    words = TfidfVectorizer(token_pattern=r"\w+").fit(frame["note"].drop(1))
    assert_allclose(note.toarray(), words.transform(frame["note"]).toarray())
    assert np.argwhere(~views.present).tolist() == [[1, 2]]
    origins = [schema.column_names[j] for j in schema.input_columns]
    assert origins == ["age", *["sex"] * 2, *["site"] * 3, "g1", "g2", "g3", *["note"] * 6]


def test_columns_and_views_are_matched_by_name(model, frame):
    assert (model.view_names_, model.view_sizes_) == (["clinic", "rna", "note"], (3, 3, 1))
    assert model.score(frame, y) > 0.75
    assert_same(model, frame.assign(extra="x").iloc[:, ::-1], frame)
    parts = {"rna": frame[["g3", "g1", "g2"]], "note": frame["note"], "clinic": frame}
    assert_same(model, parts, frame)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_same(model, frame.to_numpy(), frame)
    with pytest.raises(ValueError, match=r"lacks 1 of the 3 columns of the view 'rna': 'g2'"):
        model.predict(frame.drop(columns="g2"))
    with pytest.raises(ValueError, match="has the views 'RNA'"):
        model.predict({"RNA": frame})


def test_an_absent_view_is_missing(model, frame):
    blank = frame.assign(g1=np.nan, g2=np.nan, g3=np.nan, note="")
    assert_same(model, {"clinic": frame, "rna": None}, blank)
    assert_same(model, [frame, None, None], blank)
    with pytest.warns(UserWarning, match="'rna', 'note', so they count as missing"):
        assert_same(model, frame[VIEWS["clinic"]], blank)


def test_a_row_with_no_view_gets_the_class_frequencies(frame):
    model = CISFClassifier(views=VIEWS).fit(frame, np.minimum(y, 1))
    row = pd.DataFrame([dict.fromkeys(frame)])
    assert_allclose(model.decision_function(row), 2 / 3 - 0.5)


@pytest.mark.parametrize("value", ["female", "unknown"])
def test_an_unseen_value_is_blank_and_is_named(value, model, frame):
    with pytest.warns(UserWarning, match=f"'sex' .* holds '{value}'"):
        assert_same(model, frame.assign(sex=value), frame.assign(sex=None))
    assert np.abs(
        scores(model, frame.assign(sex=None)) - scores(model, frame.assign(sex="f"))
    ).any()


def test_the_type_of_a_column_does_not_matter(model, frame):
    frame.loc[3, ["age", "sex"]] = np.nan
    assert_same(model, frame.convert_dtypes(), frame)
    assert_same(model, frame.convert_dtypes().astype(object), frame)  # which holds pd.NA
    assert_same(model, frame.astype({"sex": "category", "site": float, "g1": str}), frame)
    assert_same(model, frame.astype({"site": str}), frame)


def test_polars_frames_give_the_model_of_pandas_frames(make, model, frame):
    polars = pytest.importorskip("polars")
    other = polars.DataFrame(frame.to_dict("list")).cast({"sex": polars.Categorical})
    fitted = make(views=VIEWS, categorical="site", text="note").fit(other, polars.Series(y))
    assert_allclose(scores(fitted, other[:, ::-1]), scores(model, frame), atol=1e-6)


def test_everything_is_saved(model, frame, tmp_path):
    viewfuse.save(model, tmp_path / "model")
    for loaded in (viewfuse.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert loaded.view_names_ == model.view_names_
        assert_array_equal(scores(loaded, frame.iloc[:, ::-1]), scores(model, frame))


def test_a_dict_names_the_views(make, frame):
    X = {"rna": frame.filter(like="g").to_numpy(), "words": frame["note"].tolist()}
    model = make(text="words").fit(X, y)
    assert model.view_names_ == ["rna", "words"]
    assert_same(model, dict(reversed(X.items())), list(X.values()))


def test_text_leaves_the_view_that_held_it(make, frame):
    model = make(text="note").fit({"all": frame}, y)
    assert (model.view_names_, model.view_sizes_) == (["all", "note"], (6, 1))
    assert_same(model, [frame], {"all": frame.drop(columns="note"), "note": frame["note"]})


def test_one_size_may_be_left_open(make, frame):
    steps = ("passthrough", ["g1", "g2", "g3"]), (TfidfVectorizer(), "note")
    pipeline = make_pipeline(make_column_transformer(*steps), make((3, -1)))
    assert cross_val_score(pipeline, frame, y, cv=2).min() > 0.6
    assert pipeline.fit(frame, y)[-1].view_sizes_ == (3, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view_sizes": (-1, -1)}, "at most one -1"),
        ({"view_sizes": (7, -1)}, "more than 7, but X has 7"),
        ({"view_sizes": (3, 4), "views": VIEWS}, "not both"),
        ({"views": {"a": "g*", "b": "g1"}}, "'g1' in more than one view"),
        ({"views": {"a": "protein*"}}, "views: Nothing matches 'protein"),
        ({"text": "sex", "categorical": "sex"}, "'sex' are in both"),
    ],
)
def test_bad_options_are_refused(options, message, frame):
    with pytest.raises(ValueError, match=message):
        CISFClassifier(**options).fit(frame, y)


@pytest.mark.parametrize("value", [np.inf, "<0.1", [1], 1j])
def test_an_error_about_a_value_names_its_column(value, frame):
    fitted = CISFClassifier(views=VIEWS).fit(frame, y)
    frame["g2"] = pd.Series([value, *frame["g2"][1:]])
    for call in (fitted.predict, lambda X: fitted.fit(X, y)):
        with pytest.raises((ValueError, TypeError), match=r"column 'g2' \(view 'rna'\)"):
            call(frame)


def test_infinity_is_refused_in_a_plain_row(frame):
    X = frame[["g1", "g2", "g3"]].to_numpy(copy=True)
    model = CISFClassifier((1, 2)).fit(X, y)
    X[0, 2] = -np.inf
    for row in (X[:1], [X[:1, :1], X[:1, 1:]], sparse.csr_array(X[:1])):
        with pytest.raises(ValueError, match=r"column 2 .* infinity"):
            model.predict(row)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_are_not_copied(dtype):
    X = np.ones((4, 5), dtype)
    schema, views = fit_schema(X, view_sizes=(2, 3))
    for found in (views, schema.transform(X, ""), schema.transform(np.hsplit(X, [2]), "")):
        assert all(np.shares_memory(matrix, X) for matrix in found.matrices)


def test_a_missing_sparse_view_stores_nothing():
    words = np.eye(4, 50)
    words[1] = words[2, 7] = np.nan
    schema, views = fit_schema({"a": np.ones((4, 1)), "words": sparse.csr_array(words)})
    assert views.matrices[1].nnz == 4
    assert views[1:3].mask.tolist() == [[True, False], [True, True]]
    assert_array_equal(views.with_nan_rows()[1].toarray(), words)
    absent = schema.transform({"a": np.ones((4, 1))}, "")
    assert (absent.matrices[1].nnz, absent.present.sum(axis=0).tolist()) == (0, [4, 0])


def test_rows_in_another_order_are_never_paired_by_position(make, frame):
    first, second = frame[["g1", "g2"]], frame[["g3", "age"]]
    model, shuffled = make().fit([first, second], y), second.sample(frac=1, random_state=0)
    for call in (model.predict, viewfuse.stack_views, lambda X: make().fit(X, y)):
        with pytest.raises(ValueError, match="in another order"):
            call([first, shuffled])
    with pytest.warns(UserWarning, match="paired by position"):
        assert_same(model, [first, second.set_axis(np.arange(N) + 500)], [first, second])
    ids = [f"p{i}" for i in range(N)]
    for call in (model.score, make().fit):
        with pytest.raises(ValueError, match="X and y have the same ids"):
            call([first.set_axis(ids), second.set_axis(ids)], pd.Series(y, ids)[::-1])


@pytest.mark.parametrize("labels", [[0, 1, 2], [400, 450.5, 500], [("a", 1), ("a", 2), ("b", 1)]])
def test_columns_without_names_are_refused_in_another_order(labels, frame, tmp_path):
    X = frame[["g1", "g2", "g3"]].set_axis(pd.Index(labels), axis=1)
    viewfuse.save(CISFClassifier((2, 1)).fit(X, y), tmp_path / "model")
    model = viewfuse.load(tmp_path / "model")
    for other in (X.iloc[:, ::-1], [X.iloc[:, [1, 0]], X.iloc[:, 2:]]):
        with pytest.raises(ValueError, match="columns of fit in another order"):
            model.predict(other)
    for other in (X.to_numpy(), X.set_axis([7, 6, 5], axis=1), [X.iloc[:, :2], X.iloc[:, 2:]]):
        assert_same(model, other, X)


def test_views_of_one_nameless_column_are_refused_in_another_order(frame):
    X = {name: frame[name].to_numpy() for name in ("g1", "g2")}
    model = CISFClassifier().fit(X, y)
    with pytest.raises(ValueError, match="the view 'g1' as its column 0"):
        model.predict(frame[["g2", "g1"]])
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_same(model, frame[["g1", "g2"]], X)


@pytest.mark.parametrize("dtype", [int, np.float32, str])
def test_a_masked_cell_is_blank(dtype):
    X = np.ma.array([[1, -999], [2, 3]], mask=[[0, 1], [0, 0]]).astype(dtype)
    for given in (X, [X], {"a": X[:, 0], "b": X[:, 1]}):
        assert_array_equal(np.hstack(fit_schema(given)[1].matrices), [[1, np.nan], [2, 3]])
    assert_array_equal(viewfuse.stack_views([X])[0], [[1, np.nan], [2, 3]])


def test_digits_with_underscores_are_a_category():
    schema, views = fit_schema(pd.DataFrame({"well": ["1_12", "11_2", "1_12"]}))
    assert schema.levels == {0: ["11_2", "1_12"]}
    assert_array_equal(views.matrices[0], [[0, 1], [1, 0], [0, 1]])


@pytest.mark.parametrize("form", [list, pd.Series, lambda v: pd.Series(v, dtype="string")])
@pytest.mark.parametrize("blank", [np.nan, None])
def test_a_blank_among_named_classes_is_refused(blank, form, make, frame):
    classes = ["ill", "well", blank] * (N // 3)
    with pytest.raises(ValueError, match="y contains NaN or None in row 2"):
        make(views=VIEWS).fit(frame, form(classes))


def test_masked_targets_and_blank_groups_are_refused(make, frame):
    with pytest.raises(ValueError, match="y has masked cells"):
        make(views=VIEWS).fit(frame, np.ma.masked_equal(y, 0))
    with pytest.raises(ValueError, match="groups is blank in row 2"):
        CISFClassifierCV(views=VIEWS).fit(frame, y, groups=["a", "b", np.nan] * (N // 3))


def test_a_score_needs_a_known_label(frame):
    model = CISFClassifier(views=VIEWS).fit(frame, np.eye(3)[y])
    with pytest.raises(ValueError, match="nothing to score"):
        model.score(frame, np.full((N, 3), np.nan))


def test_an_array_beside_a_frame_leaves_its_names_in_force(make, frame):
    first, second = frame[["g1", "g2"]], frame[["g3"]].to_numpy()
    model = make().fit([first, second], y)
    assert_same(model, [first.iloc[:, ::-1], second], [first, second])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (1.7e9 + 60 * np.arange(N), "running number or a time"),
        (np.random.default_rng(0).permutation(N), "running number or a time"),
        (np.random.default_rng(0).integers(1.6e9, 1.7e9, N), "running number or a time"),
        (pd.date_range("2024-01-01", periods=N, tz="UTC"), "holds dates"),
        (pd.date_range("2024-01-01", periods=N), "holds dates"),
        (pd.date_range("2024-01-01", periods=N).strftime("%Y-%m-%d"), "holds dates"),
        ([f"patient {i}" for i in range(N)], "has 90 different values"),
        (7 - 2 * y, "alone gives the label away"),
        (np.array(list("abcdef"))[np.arange(N) % 6], "alone gives the label away"),
    ],
)
def test_a_misleading_column_is_named(values, message, make, frame):
    with pytest.warns(UserWarning, match=f"column 'odd' .*{message}"):
        make().fit(frame.assign(odd=values), y)


def test_a_running_column_of_an_array_is_named_by_position(frame):
    X = np.c_[frame[["g1"]], 1.7e9 + 60 * np.arange(N), frame[["g2"]], np.arange(N)]
    with pytest.warns(UserWarning, match="running number") as caught:
        CISFClassifier((2, 2)).fit(X, y)
    assert [str(w.message)[:12] for w in caught] == ["The column 1", "The column 3"]
    assert caught[0].filename == __file__


def test_classes_that_differ_only_in_spelling_are_pointed_out(make, frame):
    with pytest.warns(UserWarning, match="'Jazz' and 'jazz'"):
        make().fit(frame, np.array(["Jazz", "jazz", "folk"])[y])


def test_the_searches_keep_groups_whole_and_report_alike(frame):
    frame.index, tested = np.arange(N) // 9, []

    def scoring(model, X, y):
        tested.append(X.index.value_counts())
        return model.score(X, y)

    shared = {"views": VIEWS, "cv": 3, "scoring": scoring}
    searches = [
        CISFClassifierCV(param_grid={"eta": [1.0]}, **shared),
        TrustedClassifierCV(learning_rates=[0.01], **shared, **SHORT),
    ]
    for search in searches:
        search.fit(frame, y, groups=frame.index)
        assert search.best_params_ == search.cv_results_["params"][search.best_index_]
        assert search.n_splits_ == 3
        with pytest.raises(ValueError, match="groups is blank in row 0"):
            search.fit(frame, y, groups=[None, *frame.index[1:]])
    assert len(tested) == 6
    assert all((counts == 9).all() for counts in tested)


def test_a_cisf_search_takes_the_splits_of_all_rows_though_some_lack_a_view(frame):
    frame.loc[:9, ["g1", "g2", "g3"]] = np.nan
    search = CISFClassifierCV(views=VIEWS, param_grid={}, cv=[(range(60), range(60, N))])
    search.fit(frame, y)
    plain = CISFClassifier(views=VIEWS).fit(frame[:60], y[:60])
    assert search.best_score_ == plain.score(frame[60:], y[60:])


def test_records_are_refused_with_the_way_to_pass_them(frame):
    model, records = CISFClassifier(views=VIEWS).fit(frame, y), frame.to_dict("records")
    for X in (records, records[0]):
        with pytest.raises(ValueError, match=r"pd\.DataFrame"):
            model.predict(X)


def test_names_reach_the_table_and_the_plot_of_an_opinion(frame):
    model = TrustedClassifier(views=VIEWS, **SHORT).fit(frame, np.array(list("abc"))[y])
    frame.loc[0, ["g1", "g2", "g3"]] = np.nan
    opinion = model.predict_opinion(frame.set_axis(frame.index[::-1]))
    table = pickle.loads(pickle.dumps(opinion)).to_frame()
    assert table.index.equals(frame.index[::-1])
    assert_array_equal(table["label"], model.predict(frame))
    assert_array_equal(table["probability_b"], opinion.probability[:, 1])
    assert_array_equal(table["uncertainty_rna"], opinion.view_uncertainty[:, 1])
    assert table["label_rna"].isna().tolist() == [True] + [False] * (N - 1)
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    ticks = viewfuse.plot.pairwise_conflict(opinion, ax=ax).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == list(VIEWS)


def test_onnx_takes_category_codes_and_refuses_text(frame, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    with pytest.raises(ValueError, match="'note'"):
        viewfuse.onnx.export(TrustedClassifier(text="note", **SHORT).fit(frame, y), tmp_path / "m")
    model = TrustedClassifier(views=VIEWS, **SHORT).fit(frame, y)
    viewfuse.onnx.export(model, tmp_path / "m")
    codes = frame.assign(sex=frame["sex"] == "m", note=0).to_numpy(np.float32)
    codes[:3, 4], frame.loc[:2, "sex"] = [np.nan, -1, 2], None
    (found,) = runtime.InferenceSession(tmp_path / "m").run(["probability"], {"X": codes})
    assert_allclose(found, model.predict_proba(frame), atol=1e-4)
