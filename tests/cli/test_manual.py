"""The manual's shell commands run as written, on small files of the names that it uses."""

import numpy as np
import pytest

from tests.manual import shell_commands


@pytest.fixture
def files(songs, moods, tmp_path):
    songs[:30].drop(columns="genre").to_csv(tmp_path / "new.csv", index=False)
    labelled = songs[30:90].assign(a=songs["a"] + 0.1)
    labelled.to_csv(tmp_path / "labelled.csv", index=False)
    songs = songs.rename(columns={"id": "song"})
    songs[["song", "a", "b", "c"]].to_csv(tmp_path / "audio.csv", index=False)
    catalogue = songs[["song", "genre"]].assign(artist=np.arange(150) // 5)
    catalogue.to_csv(tmp_path / "catalogue.csv", index=False)
    songs[["song", "d", "e"]][5:].to_csv(tmp_path / "lyrics.csv", index=False)

    X = np.random.default_rng(0).normal(size=(40, 72))
    np.savetxt(tmp_path / "emotions.csv", np.c_[X, X[:, :6] > 0], fmt="%g", delimiter=",")

    table = moods.drop(columns="id")
    header = "".join(f"@attribute {name} numeric\n" for name in table)
    rows = table.to_csv(index=False, header=False, lineterminator="\n")
    (tmp_path / "scene.arff").write_text(f"@relation 'scene: -C -3'\n{header}@data\n{rows}")


def test_shell_blocks_run(files, run):
    commands = shell_commands("viewfuse")
    assert {command[1] for command in commands} >= {
        "demo",
        "info",
        "fit",
        "predict",
        "evaluate",
        "explain",
        "calibrate",
    }
    for _, *arguments in commands:
        run(*arguments)
