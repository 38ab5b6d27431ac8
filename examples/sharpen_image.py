"""Sharpens an RGB image with an unsharp mask, and times that beside SciPy. It needs SciPy.

Run it on a picture, which takes Pillow too, or on a test card: python examples/sharpen_image.py [photo.jpg sharp.png]
"""

import sys
import timeit

import numpy as np
from scipy import ndimage

import tvmlite
from tvmlite import te

TAPS = [1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]
AMOUNT = 1.5


def blurred(image, axis):
    """Blur along one axis. Beyond the edge, the last pixel repeats."""

    def pixel(*index):
        def neighbour(step):
            moved = te.min(te.max(index[axis] + step, 0), image.shape[axis] - 1)
            return image(*index[:axis], moved, *index[axis + 1 :]).astype("float32")

        return sum(neighbour(step) * tap for step, tap in enumerate(TAPS, -2))

    return te.compute(image.shape, pixel, name=f"blurred{axis}")


def build():
    """Return one kernel for images of any size. The schedule keeps only five rows of the first blur at a time."""
    image = te.placeholder((te.var("height"), te.var("width"), 3), "uint8", name="image")
    soft = blurred(blurred(image, 1), 0)

    def pixel(y, x, colour):
        own = image[y, x, colour].astype("float32")
        return te.min(te.max(own + (own - soft[y, x, colour]) * AMOUNT + 0.5, 0), 255).astype("uint8")

    sharp = te.compute(image.shape, pixel, name="sharp")
    return tvmlite.build(te.auto_schedule(sharp), [image, sharp])


def with_scipy(image):
    own = soft = image.astype("float32")
    for axis in 1, 0:
        soft = ndimage.correlate1d(soft, TAPS, axis, mode="nearest")
    return (own + (own - soft) * AMOUNT + 0.5).clip(0, 255).astype("uint8")


def main(image):
    kernel, sharp = build(), np.empty_like(image)
    kernel(image, sharp)
    np.testing.assert_array_equal(sharp, with_scipy(image))
    for name, call in ("tvmlite", lambda: kernel(image, sharp)), ("SciPy", lambda: with_scipy(image)):
        print(f"{name:8}{min(timeit.repeat(call, number=1, repeat=5)) * 1e3:7.1f} ms")
    return sharp


if __name__ == "__main__":
    if len(sys.argv) == 3:
        from PIL import Image

        Image.fromarray(main(np.array(Image.open(sys.argv[1]).convert("RGB")))).save(sys.argv[2])
    else:
        y, x = np.ogrid[:720, :1280]
        main(np.dstack([127 + 127 * np.sin((x * x + y * y) / period) for period in (900, 1700, 2900)]).astype("uint8"))
