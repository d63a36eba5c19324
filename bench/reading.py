"""The CPU time and the peak memory of `datasets.load`, on tables of several shapes.

    python bench/reading.py FOLDER

It writes the files once. To compare two versions, run it under each with the same folder.
"""

import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from viewfuse.datasets import load


def table(n_rows, n_columns, *, blanks=0.0, digits=4):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, n_columns)).round(digits)
    values[rng.random(values.shape) < blanks] = np.nan
    frame = pd.DataFrame(values, [f"s{i}" for i in range(n_rows)]).add_prefix("f")
    return frame.rename_axis("id").assign(label=rng.choice(["ill", "well"], n_rows))


def words():
    frame = table(50_000, 5)
    return frame.assign(**{f"w{j}": frame.label + str(j) for j in range(5)})


FILES = {
    "narrow": lambda path: table(200_000, 3).to_csv(path),
    "tall": lambda path: table(20_000, 50, digits=15).to_csv(path),
    "blanks": lambda path: table(20_000, 50, blanks=0.1).to_csv(path),
    "quoted": lambda path: table(20_000, 50).to_csv(path, quoting=1),
    "commas": lambda path: table(20_000, 50).to_csv(path, sep=";", decimal=","),
    "words": lambda path: words().to_csv(path),
    "counts": lambda path: (table(500, 2000).iloc[:, :-1] * 50).abs().astype(int).to_csv(path),
    "wide": lambda path: table(100, 20_000).to_csv(path),
    "transposed": lambda path: table(100, 20_000).iloc[:, :-1].T.to_csv(path),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, write in FILES.items():
        if not (path := Path(sys.argv[1], f"{name}.csv")).exists():
            write(path)
        times = []
        for _ in range(2):
            start = time.process_time()
            load(path, transpose=name == "transposed").frames  # noqa: B018
            times.append(time.process_time() - start)
        tracemalloc.start()
        load(path, transpose=name == "transposed").frames  # noqa: B018
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{name:12}{min(times):6.2f} s{peak / 2**20:7.0f} MiB", flush=True)
