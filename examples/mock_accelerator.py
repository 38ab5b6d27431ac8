"""Give the convolutions of an int8 model to an accelerator, build the export, and check it on this machine.

    python examples/mock_accelerator.py MODEL.tflite [FOLDER]

The accelerator is a mock: its driver is plain C. Like much real hardware it gathers each window in a buffer before it
multiplies, and it lacks features, so some layers stay on the CPU.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tvmlite
from tvmlite import tir
from tvmlite.relay.dataflow_pattern import is_constant, is_op, wildcard

DRIVER = """
#define NPU_MAX_WINDOW 1024

static int32_t npu_rescale(int32_t sum, int32_t multiplier, int32_t shift) {
    int64_t high = (sum * ((int64_t)multiplier << (shift > 0 ? shift : 0)) + (1 << 30)) >> 31;
    return (int32_t)(shift < 0 ? (high + ((int64_t)1 << (-shift - 1)) - (high < 0)) >> -shift : high);
}

static int32_t npu_conv2d(
    const int8_t *data, const int8_t *weight, const int32_t *bias, const int32_t *multiplier, const int32_t *shift,
    int8_t *out, int16_t *window, int height, int width, int depth, int out_height, int out_width, int channels,
    int rows, int columns, int stride_y, int stride_x, int top, int left, int data_zero, int out_zero, int low, int high
) {
    int size = rows * columns * depth;
    if (size > NPU_MAX_WINDOW) return -1;
    for (int pixel = 0; pixel < out_height * out_width; ++pixel) {
        for (int k = 0; k < size; ++k) {
            int y = pixel / out_width * stride_y - top + k / depth / columns;
            int x = pixel % out_width * stride_x - left + k / depth % columns;
            int inside = y >= 0 && y < height && x >= 0 && x < width;
            window[k] = (int16_t)(inside ? data[(y * width + x) * depth + k % depth] - data_zero : 0);
        }
        for (int c = 0; c < channels; ++c) {
            int32_t sum = bias[c];
            for (int k = 0; k < size; ++k) sum += window[k] * weight[c * size + k];
            sum = npu_rescale(sum, multiplier[c], shift[c]) + out_zero;
            *out++ = (int8_t)(sum < low ? low : sum > high ? high : sum);
        }
    }
    return 0;
}
"""
MAX_WINDOW = 1024

npu = tvmlite.uma.Accelerator("npu", source=DRIVER)


@npu.offload(is_op("qnn.conv2d")(wildcard(), is_constant(), is_constant(), is_constant(), is_constant()))
def conv2d(call, ins, outs, match):
    data, weight, *_ = ins
    (out,), attrs = outs, call.attrs
    _, rows, columns, depth = map(int, weight.shape)
    if data.shape[0] != 1 or attrs.groups != 1 or attrs.dilation != (1, 1) or rows * columns * depth > MAX_WINDOW:
        return None
    window = match.scratch((rows, columns, depth), "int16")
    return tir.call_extern(
        "int32", "npu_conv2d", *(buffer.data for buffer in (*ins, out, window)),
        *data.shape[1:], *out.shape[1:], rows, columns, *attrs.strides, *attrs.padding[:2],
        attrs.input_zero_point, attrs.output_zero_point, *attrs.limits,
    )  # fmt: skip


def main(path, folder):
    rng = np.random.default_rng(0)
    samples = [rng.integers(-128, 128, (4, *data.shape)).astype(data.dtype) for data in tvmlite.compile(path).inputs]
    print(tvmlite.aot.export(path, folder, accelerators=[npu], sample_inputs=samples), flush=True)
    subprocess.run(["cc", "-std=c99", "-O2", "net.c", "main.c", "-o", "self_test", "-lm"], cwd=folder, check=True)
    return subprocess.run([Path(folder).resolve() / "self_test"]).returncode


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(sys.argv[1], sys.argv[2] if len(sys.argv) == 3 else temporary))
