import os
import runpy
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

from tests.cisf.problems import assert_same_scores, make_problem
from viewfuse import CISFClassifier, CISFClassifierCV, stack_views
from viewfuse.cisf._moments import Moments

SIZES = (5, 3, 8)


@pytest.fixture
def data():
    views, Y = make_problem(500, SIZES)
    return stack_views(views)[0], Y


def test_on_a_cluster_of_two_processes(data, pytestconfig, tmp_path):
    X, Y = data
    rows, labels = da.from_array(X, chunks=(70, -1)), da.from_array(Y, chunks=(200, 2))
    example = runpy.run_path(pytestconfig.rootpath / "docs/examples/dask_cluster.py")
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, Client(cluster) as client:
        assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
        # With these gone from this process, only the workers can take and merge the moments.
        with mock.patch.multiple(Moments, of=None, __add__=None):
            model = CISFClassifier(SIZES).fit(rows, labels)
        assert example["fit_and_score"](n_blocks=3, block_rows=2000) > 0.9
    assert_same_scores(model, CISFClassifier(SIZES).fit(X, Y), X)


@pytest.mark.parametrize(
    "distribute",
    [
        lambda X: da.from_array(X, chunks=(77, 6)),
        lambda X: da.from_array(X, chunks=((0, 499, 0, 1), -1)),
        lambda X: da.from_array(X, chunks=(100, -1)).map_blocks(sparse.csr_matrix),
        lambda X: da.from_array(X, chunks=100)[da.ones(500, dtype=bool, chunks=100)],
        lambda X: [da.from_array(X[:, :5], 64), X[:, 5:8], da.from_array(X[:, 8:], 150)],
    ],
    ids=["cut both ways", "empty chunks", "sparse", "unknown lengths", "list of views"],
)
@pytest.mark.parametrize("unit_length", [False, True])
def test_any_chunks_give_the_model_of_fit(data, distribute, unit_length):
    X, Y = data
    model = CISFClassifier(SIZES, unit_length=unit_length).fit(distribute(X), Y)
    assert_same_scores(model, CISFClassifier(SIZES, unit_length=unit_length).fit(X, Y), X)


def test_classes_that_each_block_sees_only_some_of(data):
    X, y = data[0], np.sort(data[1][:, :2].sum(axis=1)) * 10
    model = CISFClassifier(SIZES).fit(da.from_array(X, chunks=(50, -1)), da.from_array(y, 50))
    assert model.classes_.tolist() == [0, 10, 20]
    assert_same_scores(model, CISFClassifier(SIZES).fit(X, y), X)


def test_frames_keep_their_names(data):
    frame = pd.DataFrame(data[0]).add_prefix("x").assign(id=[f"row {i}" for i in range(500)])
    labels = pd.DataFrame(data[1]).add_prefix("label")
    views = {"a": list(frame)[:5], "b": list(frame)[5:16]}
    model = CISFClassifier(views=views)
    model.fit(
        dd.from_pandas(frame[:300], npartitions=4), dd.from_pandas(labels[:300], npartitions=3)
    )
    assert (list(model.feature_names_in_), model.label_names_) == (list(frame), list(labels))
    model.partial_fit(
        dd.from_pandas(frame.iloc[300:, ::-1], npartitions=2), labels.iloc[300:, ::-1]
    )
    assert_same_scores(model, CISFClassifier(views=views).fit(frame, labels), frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="must hold numbers"):
        CISFClassifier().fit(dd.from_pandas(frame.assign(site="north"), npartitions=2), labels)


def test_a_blank_cell_of_a_later_row_takes_the_mean(data):
    X, Y = data
    models = [CISFClassifier(SIZES, unit_length=True).fit(rows, Y) for rows in (da.asarray(X), X)]
    X[:, 1] = np.nan
    assert_same_scores(*models, X)


def test_partial_fit_mixes_dask_with_memory(data):
    X, Y = data
    model = CISFClassifier(SIZES).partial_fit(X[:100], Y[:100])
    model.partial_fit(da.from_array(X[100:], chunks=90), Y[100:])
    assert_same_scores(model, CISFClassifier(SIZES).fit(X, Y), X)


@pytest.mark.parametrize(
    ("model", "spoil", "message"),
    [
        (CISFClassifier(), lambda X, Y: (X * np.nan, Y), "X contains NaN"),
        (CISFClassifier(), lambda X, Y: (X, np.vstack([Y[1:], Y[0] * np.nan])), "y contains NaN"),
        (CISFClassifier(), lambda X, Y: (X, Y, np.ones(len(Y))), "sample_weight.*in memory"),
        (CISFClassifier(class_weight="balanced"), lambda X, Y: (X, Y), "class_weight.*in memory"),
        (CISFClassifier(), lambda X, Y: (X, Y[1:]), r"\[500, 499\] rows"),
        (CISFClassifier(), lambda X, Y: (X, 2 * Y), "holds 2"),
        (CISFClassifier(), lambda X, Y: (X[:, 0], Y), "2D"),
        (CISFClassifier(), lambda X, Y: (X, None), "requires y"),
        (CISFClassifier((5, 5)), lambda X, Y: (X, Y), "adds up to 10"),
        (CISFClassifier(kernel="rbf"), lambda X, Y: (X, Y), "needs kernel='linear'"),
        (CISFClassifierCV(), lambda X, Y: (X, Y), "in memory"),
    ],
)
def test_bad_input_is_named(data, model, spoil, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(da.from_array(data[0], chunks=100), data[1]))
