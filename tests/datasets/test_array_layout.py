import os

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from viewfuse.datasets import load

N = 12
rng = np.random.default_rng(0)
A, B = rng.normal(size=(N, 5)), rng.normal(size=(N, 20))
TAGS = rng.integers(2, size=(N, 7)).astype(float)
y = np.arange(N) % 3 + 1
Y = np.vstack([np.ones((1, 4), int), rng.integers(2, size=(N - 1, 4))])
NAMES = np.array(["cat", "horse", "ox"])[y - 1]


def cell(*items):
    result = np.empty(len(items), dtype=object)
    for i, item in enumerate(items):
        result[i] = item
    return result


def save_v73(path, content):
    """Lay the variables out as MATLAB does."""

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                put(node, field, item)
        elif sparse.issparse(value):
            node, kind, value = group.create_group(name), "double", sparse.csc_array(value)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["data"], node["ir"] = value.data, value.indices.astype(np.uint64)
            node["jc"] = value.indptr.astype(np.uint64)
        else:
            value, kind = np.asarray(value), "double"
            if value.dtype == object:
                refs = file.require_group("#refs#")
                links = [put(refs, str(next(counter)), item).ref for item in value.flat]
                value, kind = np.array(links, dtype=h5py.ref_dtype).reshape(value.shape), "cell"
            elif value.dtype.kind == "U":
                rows = np.char.ljust(value.ravel(), np.char.str_len(value).max())
                value, kind = np.array([list(map(ord, row)) for row in rows], np.uint16), "char"
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    counter = iter(range(10**6))
    with h5py.File(path, "w", userblock_size=512, track_order=True) as file:
        for name, value in content.items():
            put(file, name, value)


@pytest.fixture(params=[savemat, save_v73], ids=["v5", "v7.3"])
def read(request, tmp_path):
    def save_and_load(content, **hints):
        request.param(tmp_path / "any.mat", content)
        return load(tmp_path / "any.mat", **hints)

    return save_and_load


def arrays(data):
    return [view.toarray() if sparse.issparse(view) else view for view in data.views]


LAYOUTS = {
    "cell": ({"X": cell(A, B), "Y": y}, [A, B], y),
    "cell in columns": ({"fea": cell(A.T, B.T), "gt": y[:, None]}, [A, B], y),
    "mixed orientation": ({"X": cell(A.T, B), "gnd": y}, [A, B], y),
    "cell in a cell": ({"X": cell(cell(A, B)), "y": y}, [A, B], y),
    "labels in the cell": ({"D": cell(A, B, y)}, [A, B], y),
    "labels for each view": ({"data": cell(A.T, B.T), "truelabel": cell(y, y)}, [A, B], y),
    "series out of order": ({"X10": B, "X2": A, "Y": y}, [A, B], y),
    "series and its whole": ({"X": np.hstack([A, B]), "X1": A, "X2": B, "Y": y}, [A, B], y),
    "series of labels": ({"x1": A, "x2": B, "y1": y, "y2": y}, [A, B], y),
    "one feature": ({"X1": A, "X2": B[:, :1], "Y": y}, [A, B[:, :1]], y),
    "free names": ({"gist": A, "tags": TAGS, "truth": y}, [A, TAGS], y),
    "labels with a free name": ({"gist": A, "hog": B, "person": y}, [A, B], y),
    "struct": ({"s": {"data": cell(A, B), "gt": y}}, [A, B], y),
    "struct of views": ({"data": {"gist": A, "hog": B}, "label": y}, [A, B], y),
    "sparse": ({"X": cell(sparse.csc_array(A.T), sparse.csc_array(TAGS)), "y": y}, [A, TAGS], y),
    "all-zero sparse": ({"X": cell(A, sparse.csc_array(0 * B)), "y": y}, [A, 0 * B], y),
    "square in columns": ({"X": cell(B[:, :N].T, A.T), "y": y}, [B[:, :N], A], y),
    "square in rows": ({"X": cell(B[:, :N], A), "y": y}, [B[:, :N], A], y),
    "images first": ({"X1": B.reshape(N, 4, 5, 1), "X2": A, "Y": y}, [B, A], y),
    "images last": ({"X1": B.T.reshape(4, 5, N), "X2": A, "Y": y}, [B, A], y),
    "stack of views": ({"X": np.stack([A, 2 * A]), "Y": y}, [A, 2 * A], y),
    "views last": ({"X": np.stack([B, 2 * B], axis=2), "Y": y}, [B, 2 * B], y),
    "views last, in columns": ({"X": np.stack([B.T, 2 * B.T], axis=2), "Y": y}, [B, 2 * B], y),
    "kernels": ({"KH": np.stack([A @ A.T, B @ B.T], axis=2), "Y": y}, [A @ A.T, B @ B.T], y),
    "kernels first": ({"K": np.stack([B[:, :N], B[:, 8:]]), "Y": y}, [B[:, :N], B[:, 8:]], y),
    "one stack of images": ({"X": B.reshape(N, 4, 5), "Y": y}, [B], y),
    "tags called Y": ({"XAll": A, "YAll": TAGS, "LAll": Y}, [A, TAGS], Y),
    "short label keys": ({"fts": A, "lbl": Y}, [A], Y),
    "annotations": ({"X": cell(A, B), "annot": Y}, [A, B], Y),
    "a view named like folds": ({"cv_feat": A, "nlp_feat": B, "y": y}, [A, B], y),
    "text called Xt": ({"Xi": A, "Xt": B, "Y": y}, [A, B], y),
    "second view called Y": ({"X": A, "Y": B, "labels": y}, [A, B], y),
    "widths": ({"X": np.hstack([A, B]), "dims": [5, 20], "y": y}, [A, B], y),
    "one-hot": ({"X": A, "Y": np.eye(3)[y - 1].T}, [A], y - 1),
    "classes twice": ({"X": A, "gt": y, "Y": np.eye(3)[y - 1]}, [A], y),
    "two signed classes": ({"X": A, "y": y % 2 * 2 - 1}, [A], y % 2 * 2 - 1),
    "cell of names": ({"X": A, "labels": cell(*NAMES)}, [A], NAMES),
    "char matrix": ({"X": A, "labels": NAMES}, [A], NAMES),
    "cell of numbers": ({"X": A, "labels": cell(*y)}, [A], y),
    "signed labels in rows": ({"data": cell(A, B), "target": 2 * Y.T - 1}, [A, B], Y),
    "sparse labels": ({"X": A, "Y": sparse.csc_array(Y * 1.0)}, [A], Y),
    "as many labels as features": ({"X": A[:, :4].T, "Y": Y.T}, [A[:, :4]], Y),
    "corrupted copy": ({"data": A, "partial_labels": Y * 0 + 1, "target": Y}, [A], Y),
    "clutter": (
        {
            "X": cell(A, B),
            "Y": y,
            "classes": cell("a", "b", "c", "d", "e"),
            "lenSmp": [4, 4, 4],
            "folds": cell(TAGS, TAGS),
            "mask": TAGS,
            "centres": A[:3],
        },
        [A, B],
        y,
    ),
    "no labels": ({"X": cell(A.T, B.T)}, [A, B], None),
    "no labels, one view": ({"X": A, "fold": y}, [A], None),
    "no labels, a 0/1 view": ({"X1": A, "X2": TAGS}, [A, TAGS], None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, read):
    content, views, labels = LAYOUTS[layout]
    data = read(content)
    np.testing.assert_equal(arrays(data), views)
    np.testing.assert_equal(data.y, labels)
    assert data.test_mask is None


@pytest.mark.parametrize(
    "names",
    [
        "x1_train x2_train gt_train x1_test x2_test gt_test",
        "train_x1 train_x2 train_target test_x1 test_x2 test_target",
        "I_tr T_tr L_tr I_te T_te L_te",
        "Xtr1 Xtr2 Ytr Xte1 Xte2 Yte",
        "X1 X2 trainLabel XTe1 XTe2 testLabel",
    ],
)
def test_train_and_test_parts(names, read):
    blocks = [A[:9], B[:9].T, Y[:9].T, A[9:], B[9:].T, Y[9:].T]
    data = read(dict(zip(names.split(), blocks, strict=True)))
    np.testing.assert_equal((data.views, data.y, data.test_mask), ([A, B], Y, np.arange(N) >= 9))


def test_a_test_part_marked_by_t(read):
    data = read({"X": cell(A[:9], B[:9]), "Y": Y[:9], "Xt": cell(A[9:], B[9:]), "Yt": Y[9:]})
    np.testing.assert_equal((data.views, data.y, data.test_mask), ([A, B], Y, np.arange(N) >= 9))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_test_rows_that_are_also_in_the_whole_come_once(form, read):
    data = read({"X": form(A), "y": y, "X_test": form(A[y == 1]), "y_test": y[y == 1]})
    np.testing.assert_equal((arrays(data), data.y, data.test_mask), ([A], y, y == 1))


def test_one_width_keeps_a_stack_whole(read):
    data = read({"X": B.reshape(N, 10, 2), "y": y}, view_sizes=[20])
    np.testing.assert_equal(data.views, [B])


PRESENT = np.column_stack([np.arange(N) >= 2, np.arange(N) != 5]) * 1.0
ZEROED = [A * PRESENT[:, :1], B * PRESENT[:, 1:]]
MISSING = [np.where(view, view, np.nan) for view in ZEROED]
ROWS = [np.flatnonzero(column) for column in PRESENT.T]
MASKED = {
    "1 is present": {"X": cell(*ZEROED), "mask": PRESENT},
    "1 is missing": {"X": cell(*ZEROED), "missing": 1 - PRESENT.T},
    "sparse": {"X": cell(*map(sparse.csc_array, ZEROED)), "W": PRESENT},
    "free names": {"img": ZEROED[0], "have": PRESENT, "txt": ZEROED[1]},
    "flags": {"X": cell(*ZEROED), "mask1": PRESENT[:, 0], "mask2": PRESENT[:, 1]},
    "rows from 0": {"X": cell(*ZEROED), "index": cell(*ROWS)},
    "rows from 1": {"X": cell(*ZEROED), "index": cell(*(rows + 1 for rows in ROWS))},
    "NaN beside a mask never used": {"X": cell(*MISSING), "MissingStatus": TAGS[:, :2]},
    "split": {
        "X_train": cell(*(view[:4] for view in ZEROED)),
        "X_test": cell(*(view[4:] for view in ZEROED)),
        "mask_train": PRESENT[:4],
        "mask_test": PRESENT[4:],
    },
}


@pytest.mark.parametrize("layout", MASKED)
def test_a_mask_that_the_views_bear_out_is_applied(layout, read):
    labels = {"y_train": y[:4], "y_test": y[4:]} if layout == "split" else {"y": y}
    data = read(MASKED[layout] | labels)
    np.testing.assert_equal((arrays(data), len(data.view_names)), (MISSING, 2))


def test_a_mask_over_rows_with_values_is_reported(read):
    with pytest.warns(UserWarning, match="'mask' looks like a mask"):
        data = read({"X": cell(A, B), "y": y, "mask": PRESENT})
    np.testing.assert_equal((data.views, data.unused), ([A, B], ["mask"]))


def test_rows_of_zeros_without_a_mask_are_values(read):
    np.testing.assert_equal(read({"X": cell(*ZEROED), "y": y}).views, ZEROED)


def test_parts_in_structs_with_validation_rows(read):
    rows = {"train": slice(5), "val": slice(5, 9), "test": slice(9, N)}
    data = read({part: {"X": cell(A[at], B[at]), "y": y[at]} for part, at in rows.items()})
    np.testing.assert_equal((data.views, data.y, data.test_mask), ([A, B], y, np.arange(N) >= 9))


def test_a_square_test_part_lies_as_the_training_part(read):
    X = A[:, :4]
    content = {"train_data": X[:8].T, "train_target": Y[:8].T}
    data = read(content | {"test_data": X[8:].T, "test_target": Y[8:].T})
    np.testing.assert_equal((data.views, data.y), ([X], Y))


def test_a_view_without_a_test_part_is_not_dropped(read):
    content = {"x1_train": A[:8], "x2_train": B[:8], "y_train": y[:8]}
    with pytest.raises(ValueError, match="'x2' has no test part"):
        read(content | {"x1_test": A[8:], "y_test": y[8:]})


def test_one_part_by_name(read):
    content = {"X_train": A[:8], "y_train": y[:8], "X_test": A[8:]}
    with pytest.raises(ValueError, match="'y' has no test part"):
        read(content)
    np.testing.assert_equal(read(content, views="X_train", labels="y_train").views, [A[:8]])
    np.testing.assert_equal(read(content, labels=False).views, [A])


@pytest.mark.parametrize("base", [0, 1])
def test_split_as_lists_of_rows(base, read):
    rows = np.arange(N) + base
    data = read({"X": A, "y": y, "train_idx": rows[3:], "test_idx": rows[:3]})
    np.testing.assert_equal((data.test_mask, data.unused), (np.arange(N) < 3, []))


def test_names_and_ids(read):
    ids = [f"{i:03}" for i in range(N)]
    names = {"feanames": cell("gist", "hog"), "label_names": cell(*"abcd"), "id": cell(*ids)}
    data = read({"X": cell(A, B), "Y": Y, "note": "hello"} | names)
    assert (data.view_names, data.label_names) == (["gist", "hog"], list("abcd"))
    assert (data.ids.tolist(), data.unused) == (ids, ["note"])


DOUBTS = {
    "two truths": ({"X": A, "gt": y, "label": y[::-1] % 2}, {"labels": "gt"}),
    "two free vectors": ({"X": A, "pose": y % 2, "person": y}, {"labels": "person"}),
    "only a corrupted copy": ({"X": A, "noisy_labels": y}, {"labels": "noisy_labels"}),
    "a free 0/1 matrix": ({"X": A, "T": Y}, {"labels": "T"}),
    "Y of fractions": ({"X": A, "Y": B}, {"labels": False}),
    "labels of three values": ({"X": A, "target": Y - np.eye(N, 4) * 2}, {"labels": False}),
    "labels too short": ({"X": A, "y": y[:-1]}, {"labels": False}),
    "two cells": ({"X": cell(A, A), "data": cell(B, B), "y": y}, {"views": ["X{1}"]}),
    "grid of cells": ({"X": cell(A, B, A, B).reshape(2, 2), "y": y}, {"views": ["X{1,1}"]}),
    "a matrix beside X": ({"X": A, "W": B, "y": y}, {"views": "X"}),
    "a matrix beside a series": ({"X1": A, "X2": A, "gist": B, "y": y}, {"views": "X1"}),
    "a short view": ({"gist": A, "hog": B[1:], "y": y}, {"views": ["gist"]}),
    "a short view in a cell": ({"X": cell(A, B[1:]), "y": y}, {"views": [0]}),
    "no axis": ({"X": A.T}, {"view_sizes": [5]}),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_names_the_argument_that_settles_it(doubt, read):
    content, hint = DOUBTS[doubt]
    with pytest.raises(ValueError, match=rf"any.mat: .*{next(iter(hint))}=.*The file holds .*12"):
        read(content)
    np.testing.assert_equal(read(content, **hint).views, [A])


def test_views_by_name(read):
    content = {"s": {"X": A, "Y": TAGS, "person": y}}
    data = read(content, views={"tags": "Y", "image": "X"})
    np.testing.assert_equal(
        (data.views, data.view_names, data.y), ([TAGS, A], ["tags", "image"], y)
    )
    with pytest.raises(ValueError, match="Nothing matches 'Z'"):
        read(content, views=["Z"])


def test_npz(tmp_path):
    np.savez(tmp_path / "a.npz", view_0=A, view_1=B, labels=NAMES, n_views=2, test_mask=y == 1)
    data = load(tmp_path / "a.npz")
    np.testing.assert_equal((data.views, data.y, data.test_mask), ([A, B], NAMES, y == 1))
    sparse.save_npz(tmp_path / "b.npz", sparse.csr_array(TAGS))
    np.testing.assert_equal(arrays(load(tmp_path / "b.npz")), [TAGS])


def test_too_many_arrays_need_hints(tmp_path):
    np.savez(tmp_path / "a.npz", **{f"sample{i}": A for i in range(1001)})
    with pytest.raises(ValueError, match="too many arrays"):
        load(tmp_path / "a.npz")
    assert load(tmp_path / "a.npz", views="sample7", labels=False).view_names == ["sample7"]


def test_nothing_is_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "opened"),)

    np.savez(tmp_path / "a.npz", X=A, y=cell(Marker()))
    with pytest.raises(ValueError, match="pickled"):
        load(tmp_path / "a.npz")
    assert not (tmp_path / "opened").exists()
