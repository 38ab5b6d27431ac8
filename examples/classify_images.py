"""Compile ResNet-18 once, save it, and classify batches of any size with the saved model.

Usage: python classify_images.py resnet18.onnx [images.npy]
The images are uint8 in the shape (count, 224, 224, 3); without a file they are random. Needs onnx.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import tvmlite

# ImageNet's statistics, which the model was trained with.
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def main(model_path, images_path=None):
    random = np.random.default_rng(0)
    images = np.load(images_path) if images_path else random.integers(0, 256, (2, 224, 224, 3), "uint8")
    batch = ((images.astype("float32") / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2)

    with tempfile.TemporaryDirectory() as folder:
        tvmlite.compile(model_path).save(Path(folder) / "resnet18.tvmlite")
        # Loading needs neither the ONNX file nor the onnx package, and compiles nothing.
        model = tvmlite.load(Path(folder) / "resnet18.tvmlite")

    for number, logits in enumerate(model(batch)):
        print(f"image {number}: ImageNet classes {np.argsort(-logits)[:5].tolist()}")


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
