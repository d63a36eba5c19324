import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from viewfuse.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), dtype={"id": str}, keep_default_na=False)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """run("fit a.csv -o m") runs a command in an empty folder, and expects it to succeed."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more, fails=False):
        try:
            status = main([*command.split(), *map(str, more)])
        except SystemExit as exit:
            status = exit.code
        result = Result(status, *capsys.readouterr())
        assert bool(status) == fails, result.err
        return result

    return run


@pytest.fixture
def refused(run, tmp_path):
    """refused(command) gives its message, which must be one line, with no file changed."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(command, *more):
        before = files()
        result = run(command, *more, fails=True)
        assert (result.out, result.err.count("\n"), files()) == ("", 1, before)
        assert result.err.startswith("viewfuse: error: ")
        return result.err

    return refused


@pytest.fixture
def songs(tmp_path):
    """songs.csv: ids, five features and three classes that overlap a little."""
    codes = np.arange(150) % 3
    features = (
        np.random.default_rng(0).normal(size=(150, 5)) + 2 * np.eye(3)[codes][:, [0, 1, 2, 0, 1]]
    )
    table = pd.DataFrame(features.round(3), columns=list("abcde"))
    table.insert(0, "id", [f"{i:04}" for i in range(150)])
    table["genre"] = np.array(["folk", "jazz", "rock"])[codes]
    table.to_csv(tmp_path / "songs.csv", index=False)
    return table


@pytest.fixture
def moods(songs, tmp_path):
    """moods.csv: the same rows, with three labels each."""
    table = songs.drop(columns="genre")
    for name, column in {"calm": "a", "sad": "b", "loud": "d"}.items():
        table[name] = (table[column] + table["c"] > 1).astype(int)
    table.to_csv(tmp_path / "moods.csv", index=False)
    return table


@pytest.fixture
def short():
    """Flags for a fit of two views that takes a moment."""
    return "--view-sizes 3,2 --set hidden_layer_sizes=8 --set max_epochs=12 --set batch_size=16"


@pytest.fixture
def model(run, songs, short):
    run(f"fit songs.csv -o songs.vf {short}")
    return "songs.vf"


@pytest.fixture
def presplit(songs, tmp_path):
    """split.npz: 100 training rows and 50 test rows."""
    X, y = songs[list("abcde")].to_numpy(), songs["genre"].to_numpy(str)
    np.savez(
        tmp_path / "split.npz", X_train=X[:100], X_test=X[100:], y_train=y[:100], y_test=y[100:]
    )
    return X, y
