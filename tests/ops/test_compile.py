"""The registered operators under torch's tracing tools."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from tests.ops.backends import assert_gradients, assert_values, on_kernels, random_batch
from viewfuse import ops

# Raised inside torch's own compiler.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


class Objective(torch.nn.Module):
    def __init__(self, backend):
        super().__init__()
        self.options = {"activation": "softplus", "backend": backend}

    def forward(self, logits, target, kl_weight=0.1):
        loss = ops.trusted_loss(
            logits, target, consistency_weight=0.5, kl_weight=kl_weight, **self.options
        )
        return loss + ops.opinion(logits, **self.options).conflict.mean()


def assert_same(function, expected_function, backend, rows, *extra):
    logits, target = map(backend.move, random_batch(rows, 3, 5, activation="softplus"))
    logits.requires_grad_()
    loss, expected = (f(logits, target, *extra) for f in (function, expected_function))
    assert_values(loss, expected)
    assert_gradients(*torch.autograd.grad(loss, logits), *torch.autograd.grad(expected, logits))


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor")  # read inside opcheck
@on_kernels
def test_opcheck(backend):
    evidence, target = map(backend.move, random_batch(6, 3, 5))
    mask, weight = backend.move(torch.rand(6, 3) > 0.3), backend.move(torch.rand(6))
    strided = evidence.transpose(0, 1).contiguous().transpose(0, 1).requires_grad_()
    library = torch.ops.viewfuse
    for reduction, keep in (("mean", backend.name == "cpp"), ("none", False)):
        choices = f"{backend.name} None sum mse entropy False -100 {reduction}"
        rest = (target, mask, weight, None, None, [0.0, 0.5, 0.1], choices)
        torch.library.opcheck(library.loss.default, (strided, *rest, keep, False))
    torch.library.opcheck(library.loss_backward.default, (weight, weight.sum(), evidence, *rest))
    soft, by_view = evidence[:, 0].softmax(1), backend.move(torch.rand(3)).requires_grad_()
    rest = (soft, *rest[1:])
    torch.library.opcheck(library.loss.default, (strided, *rest, False, True, by_view))
    arguments = (weight, None, evidence, *rest, by_view.detach())
    torch.library.opcheck(library.loss_backward.default, arguments)
    rest = (mask, None, "sum", backend.name)
    torch.library.opcheck(library.opinion.default, (strided, *rest, [True] * 5 + [False]))
    upstream = (None, None, weight, None, None, None)
    torch.library.opcheck(library.opinion_backward.default, (evidence, *rest, *upstream))


@on_kernels
def test_a_new_batch_size_or_weight_does_not_recompile(backend):
    counter = CompileCounterWithBackend("inductor" if backend.name == "cpp" else "aot_eager")
    objective = Objective(backend.name)
    compiled = torch.compile(objective, fullgraph=True, dynamic=True, backend=counter)
    for rows, kl_weight in ((7, 0.1), (11, 0.2), (40, 0.9)):
        assert_same(compiled, objective, backend, rows, kl_weight)
    assert len([graph for graph in counter.graphs if "viewfuse.loss" in graph.code]) >= 1
    compilations = counter.frame_count
    assert_same(compiled, objective, backend, 23, 0.55)
    assert counter.frame_count == compilations <= 2


@on_kernels
def test_soft_targets_and_learnt_view_weights_compile(backend):
    def objective(logits, target, scores):
        options = {"view_weight": scores.softmax(-1), "activation": "exp", "backend": backend.name}
        loss = ops.trusted_loss(logits, target, consistency_weight=0.5, kl_weight=0.1, **options)
        return loss + ops.opinion(logits, **options).uncertainty.mean()

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(objective, fullgraph=True, backend=counter)
    for shape in [(3,), (6, 3)]:
        logits, scores = (backend.move(torch.randn(s)).requires_grad_() for s in [(6, 3, 5), shape])
        target = backend.move(torch.randn(6, 5).softmax(1))
        losses = [function(logits, target, scores) for function in (compiled, objective)]
        torch.testing.assert_close(
            *([x, *torch.autograd.grad(x, [logits, scores])] for x in losses)
        )
    assert "viewfuse.loss" in counter.graphs[0].code


def test_compile_chooses_the_kernels():
    counter = CompileCounterWithBackend("eager")
    torch.compile(Objective("auto"), fullgraph=True, backend=counter)(*random_batch(4, 3, 5))
    assert "viewfuse.loss" in counter.graphs[0].code


@pytest.mark.parametrize("named", [True, False])
@on_kernels
def test_export_keeps_the_gradient(backend, named):
    objective = Objective(backend.name if named else "auto")
    rows = {0: torch.export.Dim("rows")}
    example = tuple(map(backend.move, random_batch(4, 3, 5)))
    program = torch.export.export(objective, example, dynamic_shapes=(rows, rows))
    assert ("viewfuse" in program.graph_module.code) == named
    assert_same(program.module(), objective, backend, 9)
