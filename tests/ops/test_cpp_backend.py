"""What is particular to the C++ kernels: threads, forks and 64-bit offsets."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests.ops.backends import Backend, random_batch
from viewfuse import _cpp, ops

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


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
@pytest.mark.parametrize(("threads", "rows", "extra"), [(1, 50_000, 0), (3, 50_000, 2), (3, 99, 0)])
def test_threads_follow_torch_and_stay_out_of_small_jobs(set_threads, threads, rows, extra):
    evidence = random_batch(rows, 8, 10)[0]
    set_threads(threads)
    done, seen = threading.Event(), [0]

    def watch():
        while not done.is_set():
            seen.append(len(set(os.listdir("/proc/self/task")) - known))

    known = set(os.listdir("/proc/self/task"))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        for _ in range(20):
            ops.opinion_entropy_loss(evidence)
        done.set()
    helpers = [count - 1 for count in seen]
    assert extra in helpers
    assert extra > 0 or max(helpers) == 0


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_can_use_threads(set_threads):
    set_threads(2)
    evidence = random_batch(20_000, 3, 10)[0]
    expected = ops.opinion_entropy_loss(evidence).item()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(ops.opinion_entropy_loss(evidence).item() != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_offsets_past_2_to_the_31():
    rows, classes = 2**15 + 1, 2**16
    # 4 GB of address space. Unlike torch's, NumPy's zeros take no memory until they are written.
    evidence = torch.from_numpy(np.zeros((rows, 1, classes), dtype=np.float16))
    evidence[-1] = torch.rand(1, classes)
    ends = evidence[:: rows - 1]
    assert ends.stride(0) == 2**31
    assert torch.equal(ops.accumulate_evidence(ends), ends[:, 0].float())


def test_an_instruction_set_that_is_absent_is_refused(monkeypatch):
    monkeypatch.setattr(_cpp, "INSTRUCTION_SET", "mmx")
    with pytest.raises(ValueError, match="cannot run the mmx kernels"):
        ops.accumulate_evidence(torch.ones(1, 2, 3))
