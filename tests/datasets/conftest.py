import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def write(tmp_path):
    """write(text or bytes or DataFrame, name) gives the file's path."""

    def to_file(content, name="table.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False, lineterminator="\n")
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return to_file


@pytest.fixture
def frame():
    """Twelve rows: an id, three features and a class."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(5, 17)],
            "mean tempo": rng.uniform(50, 200, 12).round(2),
            "beats": rng.permutation(12) * 70 + 100,
            "pitch": rng.normal(size=12).round(4),
            "genre": ["café", "None", "New Age"] * 4,
        }
    )
