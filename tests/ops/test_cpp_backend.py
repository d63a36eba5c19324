"""What is particular to the C++ kernels: threads, forks and 64-bit offsets."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.ops.backends import Backend, random_batch
from viewfuse import ops
from viewfuse._evidential import cpp

CPP = Backend("cpp")


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("shape", [(20_001, 3, 10), (301, 3, 1000)])
def test_results_do_not_depend_on_the_threads(set_threads, shape):
    evidence, target = random_batch(*shape)
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(CPP.with_gradient(ops.trusted_loss, evidence, target, consistency_weight=1))
    assert all(map(torch.equal, *results))


def test_borrowed_threads_flush_denormals_if_the_caller_does(set_threads):
    evidence = torch.full((50_000, 2, 10), 1e-40)
    set_threads(3)
    assert ops.accumulate_evidence(evidence).view(torch.int32).all()
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush denormals")
    try:
        results = [ops.accumulate_evidence(evidence) for _ in range(10)]
    finally:
        torch.set_flush_denormal(False)
    assert not torch.stack(results).view(torch.int32).any()


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Prints how many threads a job starts, and whether its result is that of one thread.
THREADS_PROGRAM = """
import os, threading
import torch

def count_threads(rows, threads):
    from viewfuse import ops
    torch.set_num_threads(1)
    evidence = torch.rand(rows, 8, 10)
    expected = ops.opinion_entropy_loss(evidence).item()
    torch.set_num_threads(threads)
    done, seen = threading.Event(), [0]

    def watch():
        while not done.is_set():
            seen.append(len(set(os.listdir("/proc/self/task")) - known) - 1)

    known = set(os.listdir("/proc/self/task"))
    threading.Thread(target=watch).start()
    agree = all(ops.opinion_entropy_loss(evidence).item() == expected for _ in range(20))
    done.set()
    print(agree, min(max(seen), 2), flush=True)  # an old helper may linger beside the new

def in_a_forked_child(job):
    if os.fork() == 0:
        job()
        os._exit(0)
    os.wait()

def start_the_pool():
    torch.set_num_threads(3)
    torch.ones(2**20).exp()
"""


def run_program(*lines):
    program = "\n".join([THREADS_PROGRAM, *lines])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().splitlines()


@on_linux
def test_threads_follow_torch_and_stay_out_of_small_jobs():
    jobs = ["count_threads(50_000, 1)", "count_threads(99, 3)", "count_threads(50_000, 3)"]
    assert run_program(*jobs) == ["True 0", "True 0", "True 2"]


@on_linux
def test_torchs_pool_is_borrowed():
    assert run_program("start_the_pool()", "count_threads(50_000, 3)") == ["True 0"]


@on_linux
def test_a_forked_child_starts_its_own_threads():
    """Whether or not viewfuse was imported before the fork."""
    fork = "in_a_forked_child(lambda: count_threads(50_000, 3))"
    lines = run_program("start_the_pool()", fork, "count_threads(50_000, 3)", fork)
    assert lines == ["True 2", "True 0", "True 2"]


def test_offsets_past_2_to_the_31():
    rows, classes = 2**15 + 1, 2**16
    # 4 GB of address space. Unlike torch's, NumPy's zeros take no memory until they are written.
    evidence = torch.from_numpy(np.zeros((rows, 1, classes), dtype=np.float16))
    evidence[-1] = torch.rand(1, classes)
    ends = evidence[:: rows - 1]
    assert ends.stride(0) == 2**31
    assert torch.equal(ops.accumulate_evidence(ends), ends[:, 0].float())


def test_an_instruction_set_that_is_absent_is_refused(monkeypatch):
    monkeypatch.setattr(cpp, "INSTRUCTION_SET", "mmx")
    with pytest.raises(ValueError, match="cannot run the mmx kernels"):
        ops.accumulate_evidence(torch.ones(1, 2, 3))
