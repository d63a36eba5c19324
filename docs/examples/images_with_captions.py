"""Classify images with captions, through two pretrained encoders.

    python images_with_captions.py FOLDER

FOLDER has a folder per class. Each image, NAME.png, has its caption in the first line of NAME.txt.
It needs torch, transformers and Pillow, and downloads the encoders from Hugging Face.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.model_selection import train_test_split
from transformers import AutoModel, AutoTokenizer

from viewfuse import TrustedClassifier

IMAGE_ENCODER, TEXT_ENCODER = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def pixels_of(path):
    """On a white square, in the encoder's scale."""
    image = Image.open(path).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    square = np.asarray(ImageOps.pad(flat, (224, 224), color="white"), np.float32)
    return torch.from_numpy((square / 255 - MEAN) / DEVIATION).permute(2, 0, 1)


@torch.no_grad()
def embed(paths):
    sees, reads = AutoModel.from_pretrained(IMAGE_ENCODER), AutoModel.from_pretrained(TEXT_ENCODER)
    tokenizer, images, captions = AutoTokenizer.from_pretrained(TEXT_ENCODER), [], []
    for path in paths:
        images.append(sees(pixels_of(path)[None]).pooler_output)
        caption = path.with_suffix(".txt").read_text("utf-8").partition("\n")[0]
        words = reads(**tokenizer(caption, truncation=True, return_tensors="pt"))
        captions.append(words.last_hidden_state.mean(dim=1))
    return torch.cat(images).numpy(), torch.cat(captions).numpy()


def main(folder):
    paths = [p for p in sorted(Path(folder).glob("*/**/*.png")) if p.with_suffix(".txt").exists()]
    y = np.array([path.relative_to(folder).parts[0] for path in paths])
    image, new_image, caption, new_caption, y, new_y = train_test_split(
        *embed(paths), y, stratify=y, random_state=0
    )
    model = TrustedClassifier(random_state=0).fit({"image": image, "caption": caption}, y)
    return {
        "both": model.score({"image": new_image, "caption": new_caption}, new_y),
        "image alone": model.score({"image": new_image}, new_y),
        "caption alone": model.score({"caption": new_caption}, new_y),
    }


if __name__ == "__main__":
    print(main(sys.argv[1]))
