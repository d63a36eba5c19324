"""The framework examples, against the real frameworks. Each `main` returns a test accuracy."""

import runpy

import pytest
import torch

from tests.test_docs import ROOT
from viewfuse import ops

# The trainers warn about data loaders and their own deprecations.
from_trainers = pytest.mark.filterwarnings("ignore")


def main_of(name):
    return runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"))["main"]


@pytest.fixture
def logits_dtypes(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    seen, trusted_loss = set(), ops.trusted_loss

    def spy(logits, *arguments, **options):
        seen.add(logits.dtype)
        return trusted_loss(logits, *arguments, **options)

    monkeypatch.setattr(ops, "trusted_loss", spy)
    return seen


@from_trainers
@pytest.mark.parametrize(
    ("precision", "dtype"), [("32-true", torch.float32), ("bf16-mixed", torch.bfloat16)]
)
def test_lightning(logits_dtypes, precision, dtype):
    assert main_of("lightning_module")(precision) > 0.8
    assert logits_dtypes == {dtype}


@from_trainers
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_hugging_face_trainer(logits_dtypes, dtype):
    assert main_of("hugging_face_trainer")(bf16=dtype == torch.bfloat16) > 0.7
    assert logits_dtypes == {dtype}


@pytest.mark.parametrize(
    "name", ["jax_training", "numpy_training", "onnx_export", "scikit_learn_search"]
)
def test_example(name):
    assert main_of(name)() > 0.8


@from_trainers
def test_images_with_captions(tmp_path):
    """With the real encoders, so it skips where they cannot be downloaded."""
    from huggingface_hub import hf_hub_download
    from PIL import Image, ImageDraw

    try:
        hf_hub_download("facebook/dinov2-small", "config.json")
    except OSError as error:
        pytest.skip(str(error))
    for shape, word in (("ellipse", "round"), ("rectangle", "square")):
        (tmp_path / shape).mkdir()
        for size in range(20, 60, 2):
            image = Image.new("RGBA", (64, 64))
            getattr(ImageDraw.Draw(image), shape)((2, 2, size, size), fill=(4 * size, 0, 99))
            image.save(tmp_path / shape / f"{size}.png")
            (tmp_path / shape / f"{size}.txt").write_text(f"A {word} thing, {size} wide.\nmore")
    assert min(main_of("images_with_captions")(tmp_path).values()) > 0.8
