import json

from bench import report


def test_ratios_are_to_the_fastest_form_of_each_rival(tmp_path):
    times = {
        "small": {"viewfuse": 1, "eager: loop": 2, "eager: broadcast": 5},
        "large": {"viewfuse": 2, "eager: loop": 40, "eager: broadcast": 16},
    }
    setup = {"threads": 1, "cores": 2, "instruction_set": "avx2", "gpu": None, "versions": {}}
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
