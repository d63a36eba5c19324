"""Train two Transformers encoders with TrustedLoss (pip install transformers accelerate).

A ViT sees each digit as an image, and a BERT reads its column sums as tokens. Both are built from
a config, so nothing is downloaded.
"""

import tempfile

import torch
import transformers
from sklearn.datasets import load_digits

from viewfuse.nn import MultiViewLogits, TrustedLoss

TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.2,
    "num_labels": 10,
}


class TwoViews(torch.nn.Module):
    def __init__(self):
        super().__init__()
        image = transformers.ViTConfig(image_size=8, patch_size=4, num_channels=1, **TINY)
        text = transformers.BertConfig(vocab_size=9, max_position_embeddings=8, **TINY)
        self.network = MultiViewLogits(
            [
                transformers.ViTForImageClassification(image),
                transformers.BertForSequenceClassification(text),
            ]
        )
        self.criterion = TrustedLoss()

    def forward(self, pixel_values, input_ids, labels):
        logits = self.network([{"pixel_values": pixel_values}, {"input_ids": input_ids}])
        return {
            "loss": self.criterion(logits, labels),
            "probability": self.criterion.opinion(logits.detach()).probability,
        }


def main(bf16=True):
    transformers.set_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32) / 16
    rows = [
        {"pixel_values": image[None], "input_ids": image.sum(0).round().long(), "labels": label}
        for image, label in zip(images, digits.target.tolist(), strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            num_train_epochs=10,
            per_device_train_batch_size=64,
            learning_rate=1e-2,
            bf16=bf16,
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            report_to="none",
        )
        trainer = transformers.Trainer(TwoViews(), arguments, train_dataset=rows[:1400])
        trainer.train()
        test = trainer.predict(rows[1400:])
    return (test.predictions.argmax(1) == test.label_ids).mean()


if __name__ == "__main__":
    print(f"accuracy {main():.3f}")
