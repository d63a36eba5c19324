"""Turn saved benchmark runs into a page of tables and a plot.

    python -m bench.report run.json [more.json ...] --output docs/benchmark-results.md

A group "job | case" is one row of that job's table. Of the contenders "rival: form", the fastest
form stands for the rival. Every time is a median, and every ratio comes from one run.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

OURS, FLOOR = "viewfuse", "copy"


def read_jobs(run):
    """{job: {case: {rival: its fastest benchmark}}}"""
    jobs = defaultdict(lambda: defaultdict(dict))
    for benchmark in run["benchmarks"]:
        job, _, case = benchmark["group"].partition(" | ")
        rival = benchmark["extra_info"]["contender"].partition(": ")[0]
        row = jobs[job][case]
        row[rival] = min(row.get(rival, benchmark), benchmark, key=seconds)
    return jobs


def seconds(benchmark):
    return benchmark["stats"]["median"]


def ratios(cases, rival):
    """How many times longer the rival takes, in each case where both ran."""
    return {
        case: seconds(row[rival]) / seconds(row[OURS])
        for case, row in cases.items()
        if rival in row and OURS in row
    }


def rivals_of(cases):
    return list(dict.fromkeys(name for row in cases.values() for name in row if name != OURS))


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(benchmark, ratio=None):
    if benchmark is None:
        return ""
    time = seconds(benchmark)
    text = f"{number(time)} s" if time >= 1 else f"{number(1e3 * time)} ms"
    notes = [f"**{number(ratio)}x**"] if ratio else []
    for name, value in benchmark["extra_info"].items():
        if name == "gigaflop":
            notes.append(f"{number(value / time)} GFLOPS")
        elif name != "contender":
            shown = value if isinstance(value, str) else number(value)
            notes.append(f"{name.replace('_', ' ')} {shown}")
    return ", ".join([text, *notes])


def table(cases):
    by_rival = {rival: ratios(cases, rival) for rival in rivals_of(cases)}
    rows = [["", OURS, *by_rival], ["---"] * (2 + len(by_rival))]
    for case, row in cases.items():
        others = [cell(row.get(rival), ratio.get(case)) for rival, ratio in by_rival.items()]
        rows.append([case, cell(row.get(OURS)), *others])
    if len(cases) > 1 and by_rival:
        means = [
            f"**{number(geometric_mean(ratio.values()))}x**" if len(ratio) == len(cases) else ""
            for ratio in by_rival.values()
        ]
        rows += [["geometric mean", "", *means]] * any(means)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def section(run):
    machine, setup = run["machine_info"], run["machine_info"]["viewfuse"]
    versions = ", ".join(f"{name} {version}" for name, version in setup["versions"].items())
    parts = [
        f"## {setup['threads']} thread{'s' * (setup['threads'] > 1)}",
        f"{machine['cpu']['brand_raw']}, {setup['cores']} cores, {setup['instruction_set']} "
        f"kernels, training in {setup['training_products']}. "
        f"GPU: {setup['gpu'] or 'none'}. {versions}.",
    ]
    for job, cases in sorted(read_jobs(run).items()):
        parts += [f"### {job}", table(cases)]
    return "\n\n".join(parts)


def plot(run, path):
    """Each case of the paper's loss, against each rival."""
    jobs = {job: c for job, c in read_jobs(run).items() if job.startswith("loss: tmdl-oa, float32")}
    cases = {
        f"{case}\n{job.split(', ')[2]}": row for job in jobs for case, row in jobs[job].items()
    }
    rivals = [rival for rival in rivals_of(cases) if rival != FLOOR]
    figure = Figure(figsize=(3 + len(cases), 3), layout="constrained")
    axes, width = figure.subplots(), 0.8 / max(len(rivals), 1)
    for i, rival in enumerate(rivals):
        ratio = ratios(cases, rival)
        places = [list(cases).index(case) - 0.4 + (i + 0.5) * width for case in ratio]
        bars = axes.bar(places, list(ratio.values()), width, label=f"over {rival} PyTorch")
        axes.bar_label(bars, fmt="%.1fx")
    axes.set_xticks(range(len(cases)), list(cases))
    axes.set(title="Speed-up of the loss and its gradient", xlabel="(samples, views, classes)")
    axes.margins(y=0.15)
    axes.spines[["top", "right"]].set_visible(False)
    if rivals:
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", type=Path, help="files from --benchmark-json")
    parser.add_argument("--output", type=Path, required=True, help="the plot goes beside it")
    options = parser.parse_args(arguments)
    runs = [json.loads(path.read_text("utf-8")) for path in options.runs]
    image = options.output.with_suffix(".png")
    plot(runs[0], image)
    parts = [
        "# Benchmark results",
        "Written by `python -m bench.report`. Times are medians. A ratio is the rival's time over "
        "viewfuse's, so above 1 viewfuse is faster.",
        f"![Speed-up of the loss]({image.name})",
        *map(section, runs),
    ]
    options.output.write_text("\n\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    main()
