"""The benchmark suite's own machinery. cli/test_bench.py tests `viewfuse bench`."""

import json
import os
import shutil
import subprocess
import sys

from bench import report
from tests.manual import ROOT, shell_commands
from viewfuse.bench import turns


def test_the_manuals_commands_run(tmp_path):
    """On one small case, which is timed for a moment."""
    for name in ("bench", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "docs").mkdir()
    # pytest-benchmark would switch itself off inside a worker.
    environment = {name: value for name, value in os.environ.items() if "XDIST" not in name}
    # The command with two threads shares its cores with other tests, so none may spin as it waits.
    environment["OMP_WAIT_POLICY"] = "passive"
    for command in shell_commands("pytest bench", "python -m bench.report", "pytest-benchmark"):
        module, *arguments = command[2:] if command[0] == "python" else command
        if module == "pytest":
            chosen = arguments[arguments.index("-k") + 1] if "-k" in arguments else "bench"
            case = "tmdl-oa-float32-cpu-256x6x10 and not compiled"
            arguments += ["-k", f"({chosen}) and {case}", "--seconds", "0.01"]
        command = [sys.executable, "-m", module.replace("-", "_"), *arguments]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    page = (tmp_path / "docs" / "benchmark-results.md").read_text("utf-8")
    assert page.count("| (256, 6, 10) |") == 2
    assert "## 2 threads" in page
    for benchmark in json.loads((tmp_path / "one.json").read_text("utf-8"))["benchmarks"]:
        assert benchmark["stats"]["rounds"] >= turns.FEWEST_ROUNDS


def test_contenders_take_turns_and_share_the_time():
    calls, cost = [], {"quick": 1, "slow": 100, "long": 1000}
    quick, slow, long = contenders = [
        turns.Contender(
            lambda name=name: calls.append(name),
            3 if name == "long" else None,
            lambda: sum(map(cost.get, calls)),
        )
        for name in cost
    ]
    turns.take_turns(contenders, 20)
    assert (quick.seconds, slow.seconds, long.seconds) == ([1] * 20, [100] * 5, [1000] * 3)
    assert calls[:8] == ["quick", "quick", "slow", "long", "quick", "quick", "long", "quick"]


def test_ratios_are_to_the_fastest_form_of_each_rival(tmp_path):
    times = {
        "small": {"viewfuse": 1, "eager: loop": 2, "eager: broadcast": 5},
        "large": {"viewfuse": 2, "eager: loop": 40, "eager: broadcast": 16},
    }
    setup = {"threads": 1, "cores": 2, "instruction_set": "avx2", "gpu": None, "versions": {}}
    setup["training_products"] = "float32"
    run = {
        "machine_info": {"cpu": {"brand_raw": "A processor"}, "viewfuse": setup},
        "benchmarks": [
            {
                "group": f"loss: tmdl-oa, float32, cpu | {case}",
                "extra_info": {"contender": contender},
                "stats": {"median": median},
            }
            for case, row in times.items()
            for contender, median in row.items()
        ],
    }
    (tmp_path / "run.json").write_text(json.dumps(run))
    report.main([str(tmp_path / "run.json"), "--output", str(tmp_path / "results.md")])
    page = (tmp_path / "results.md").read_text()
    assert "| large | 2 s | 16 s, **8x** |" in page
    assert "| geometric mean |  | **4x** |" in page
    assert (tmp_path / "results.png").exists()
