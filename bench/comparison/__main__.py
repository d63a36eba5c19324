"""Compare TrustedClassifier's defaults with LightGBM and a stack, in their answers or their time.

The rivals' answers are kept in the cache, and are computed only where it lacks them.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from bench.comparison import page
from bench.comparison.measure import MODELS, OURS, measure, scores_of, time_fits
from bench.comparison.sets import FIELD_SETS, SETS, DataSet

ROOT = Path(__file__).parents[2]


def make_parser():
    parser = argparse.ArgumentParser(prog="python -m bench.comparison", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="it holds each set as NAME.npz")
    add("--sets", nargs="+", choices=SETS, default=list(FIELD_SETS), help="default: field sets")
    add("--models", nargs="+", choices=MODELS, help="default: viewfuse, lightgbm and the stack")
    add("--validation", action="store_true", help="score some training rows, and no test row")
    add("--page", type=Path, help="a Markdown file, between whose marks the tables go")

    add = parser.add_argument_group("answers").add_argument
    add("--cache", type=Path, default=ROOT / "build" / "comparison")
    add("--redo", nargs="*", choices=MODELS, default=[OURS], help="fit these though cached")
    add("--jobs", type=int, default=1, help="processes, of one thread each")

    add = parser.add_argument_group("time").add_argument
    add("--time", action="store_true", help="time the fits; by default, without the stack")
    add("--threads", type=int, default=1, help="for each model")
    add("--turns", type=int, default=1, help="fits of each split, of which the quickest counts")
    add("--runs", type=int, help="time only this many splits of each set")
    add("--cpu", action="store_true", help="count processor time, as on a busy machine")
    return parser


def read(options, name):
    data = DataSet.read(options.folder / f"{name}.npz")
    return data, data.splits(options.validation)


def cached_scores(options, name, model):
    path = options.cache / ("validation" if options.validation else "test") / f"{name}-{model}.npz"
    if model in options.redo or not path.exists():
        answers = measure(model, *read(options, name))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **answers)
    with np.load(path) as answers:
        scores = scores_of(answers)
    accuracy, loss = scores["clean"][["accuracy", "log_loss"]]
    print(f"{name}, {model}: accuracy {100 * accuracy:.1f}%, log loss {loss:.3f}", flush=True)
    return scores


def compare_answers(options):
    models = options.models or [OURS, "lightgbm", "stack"]
    jobs = list(product(options.sets, models))
    found = Parallel(options.jobs, batch_size=1)(delayed(cached_scores)(options, *j) for j in jobs)
    scores = dict(zip(jobs, found, strict=True))
    by_set = {name: pd.DataFrame({m: scores[name, m] for m in models}) for name in options.sets}
    return page.score_tables(pd.concat(by_set))


def compare_times(options):
    models, seconds = options.models or [OURS, "lightgbm"], {}
    for name in options.sets:
        data, splits = read(options, name)
        how = options.threads, options.turns, options.cpu
        if not seconds:  # untimed, since a first fit also imports modules
            time_fits(models, data, splits[:1], options.threads)
        seconds[name] = time_fits(models, data, splits[: options.runs], *how)
        print(name, *(f"{m} {s:.2f} s" for m, s in seconds[name].items()), sep=", ", flush=True)
    return page.time_table(pd.DataFrame(seconds).T)


def main(arguments=None):
    parser = make_parser()
    options = parser.parse_args(arguments)
    if absent := [name for name in options.sets if not (options.folder / f"{name}.npz").exists()]:
        parser.error(f"{options.folder} lacks {', '.join(f'{name}.npz' for name in absent)}.")
    part = "times" if options.time else "scores"
    if options.page and (mark := page.START.format(part)) not in options.page.read_text("utf-8"):
        parser.error(f"{options.page} lacks the lines {mark} and {page.END}.")
    tables = compare_times(options) if options.time else compare_answers(options)
    print(f"\n{tables}")
    if options.page:
        page.write(options.page, part, tables)


if __name__ == "__main__":
    main()
