"""Compare TrustedClassifier's defaults with four other tools, and write docs/comparisons.md.

The chosen models are run on the chosen sets, and each result replaces the one in the cache. The
page is written once the cache holds every model on every set.
"""

import argparse
import json
from itertools import product
from pathlib import Path

from joblib import Parallel, delayed

from bench.comparison import page
from bench.comparison.measure import MODELS, measure, table_of
from bench.comparison.sets import SETS, DataSet

ROOT = Path(__file__).parents[2]


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m bench.comparison", description=__doc__)
    parser.add_argument("folder", type=Path, help="it holds each set as NAME.npz")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each")
    parser.add_argument("--resume", action="store_true", help="run only what the cache lacks")
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "comparison")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "comparisons.md")
    parser.add_argument(
        "--validation", action="store_true", help="leave the test rows unseen, and write no page"
    )
    options = parser.parse_args(arguments)
    if absent := [name for name in options.sets if not (options.folder / f"{name}.npz").exists()]:
        parser.error(f"{options.folder} lacks {', '.join(f'{name}.npz' for name in absent)}.")
    return options


def cached(options, name, model):
    return options.cache / ("validation" if options.validation else "test") / f"{name}-{model}.json"


def read(options, name):
    data = DataSet.read(options.folder / f"{name}.npz")
    return data, data.splits(options.validation)


def run(options, name, model):
    data, splits = read(options, name)
    result, path = measure(model, data, splits), cached(options, name, model)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result), "utf-8")
    means = table_of([result], splits)["mean"]["clean", :, model]
    figures = (f"{score.title}: {score.text(means[key])}" for key, score in page.SCORES.items())
    return f"{name}, {model}. {'; '.join(figures)}"


def main(arguments=None):
    options = parse(arguments)
    jobs = [
        delayed(run)(options, *job)
        for job in product(options.sets, options.models)
        if not (options.resume and cached(options, *job).exists())
    ]
    for line in Parallel(options.jobs, batch_size=1, return_as="generator")(jobs):
        print(line, flush=True)

    tables = {}
    for name in SETS:
        paths = [cached(options, name, model) for model in MODELS]
        if all(path.exists() for path in paths):
            results = [json.loads(path.read_text("utf-8")) for path in paths]
            tables[name] = table_of(results, read(options, name)[1])
    if len(tables) == len(SETS) and not options.validation:
        page.write(options.page, page.render(tables))
        print(f"Wrote {options.page}.")
        return
    if tables:
        print(f"\n{page.render(tables)}\n")
    print(
        f"The page is unchanged. {len(tables)} of the {len(SETS)} sets have every model's results."
    )


if __name__ == "__main__":
    main()
