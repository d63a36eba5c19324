import os
import runpy
import subprocess
import sys
from pathlib import Path

import torch

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def printed_figures(output):
    return [float(line.rpartition(": ")[2]) for line in output.splitlines() if ": " in line]


def test_own_encoders(capsys):
    runpy.run_path(str(EXAMPLES / "own_encoders.py"))
    accuracy, uncertainty, uncertainty_without_image, sound, drifting = printed_figures(
        capsys.readouterr().out
    )
    assert accuracy > 0.93
    assert uncertainty < uncertainty_without_image
    assert 10 * sound < drifting


def test_two_gloo_processes_train_the_model_that_one_does(tmp_path):
    def weights(processes):
        path = tmp_path / f"{processes}.pt"
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
        loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        run = subprocess.run(
            [*torchrun, *loopback, EXAMPLES / "data_parallel.py", path],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert run.returncode == 0, run.stderr
        assert printed_figures(run.stdout)[-1] > 0.8
        return torch.load(path)

    torch.testing.assert_close(weights(2), weights(1), rtol=0, atol=1e-3)
