"""Fourier transforms, against NumPy's in a wider type."""

import numpy as np
import pytest
from support.onnx_models import assert_matches_runtime, floats, parse

import tvmlite

LENGTHS = [*range(1, 34), 49, 121, 400, 1009, 2048, 2187, 4096, 4410, 10007]
TYPES = {"float32": "float", "float64": "double", "float16": "float16"}


def transform(dtype="float32", length="n", parts=2, target="llvm", **attributes):
    options = ", ".join(f"{name} = {value}" for name, value in {"axis": 1, **attributes}.items())
    kind = TYPES[dtype]
    return tvmlite.compile(
        parse(f"({kind}[b, {length}, {parts}] x) => (y) {{ y = DFT <{options}> (x) }}"), target=target
    )


def signal(rows, length, parts, dtype="float32"):
    return np.random.default_rng(length).standard_normal((rows, length, parts)).astype(dtype)


def as_complex(x):
    return x.astype(np.longdouble) @ np.array([1, 1j][: x.shape[-1]], np.clongdouble)


def assert_accurate(result, expected):
    # A narrow type is only rounded once.
    bound = np.finfo(result.dtype).eps * (4 if result.dtype == "float64" else 0.5)
    assert result.shape[:-1] == expected.shape
    assert np.linalg.norm(as_complex(result) - expected) <= bound * np.linalg.norm(expected)


@pytest.mark.parametrize(("dtype", "parts", "inverse"), [("float64", 2, 0), ("float32", 1, 0), ("float32", 2, 1)])
def test_one_model_takes_every_length(dtype, parts, inverse):
    model = transform(dtype, parts=parts, inverse=inverse)
    for number, length in enumerate(LENGTHS):
        x = signal([1, 3, 8, 19][number % 4], length, parts, dtype)
        assert_accurate(model(x), (np.fft.ifft if inverse else np.fft.fft)(as_complex(x)))


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("length", [1, 2, 11, 32, 210])
def test_a_known_length(length, target):
    x = signal(11, length, 2, "float64")
    assert_accurate(transform("float64", length, target=target)(x), np.fft.fft(as_complex(x)))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_real_signal_has_half_a_spectrum(dtype):
    model = transform(dtype, parts=1, onesided=1)
    for length in (6, 22, 400):
        spectrum = model(x := signal(3, length, 1, dtype))
        assert_accurate(spectrum, np.fft.rfft(as_complex(x).real))
        assert not spectrum[:, [0, -1], 1].any()


def test_a_signal_is_cut_or_padded_to_a_length_that_comes_with_the_call():
    text = "(double[b, n, 2] x, int64 k) => (y) {{ y = DFT <axis = 1, inverse = {0}, onesided = {0}> (x, k) }}"
    whole, from_half = (tvmlite.compile(parse(text.format(flag))) for flag in (0, 1))
    x = signal(2, 20, 2, "float64")
    for length in (1, 7, 13, 20, 38, 39, 64, 101):
        assert_accurate(whole(x, np.array(length)), np.fft.fft(as_complex(x), length))
        assert_accurate(from_half(x, np.array(length)), np.fft.irfft(as_complex(x), length))


def test_rows_do_not_mix_and_may_be_missing():
    model, x = transform(), signal(5, 22, 2)
    x[2, 3] = np.nan
    assert np.isnan(model(x)).any(axis=(1, 2)).tolist() == [False, False, True, False, False]
    assert model(x[:0]).shape == (0, 22, 2)
    assert model(x[:, :0]).shape == (5, 0, 2)


def test_stft_takes_a_real_signal_without_an_axis_of_parts():
    weights = {"hop": np.int64(5), "window": np.float32(np.hanning(20)), "width": np.int64(20)}
    model = parse("(float[b, n] x) => (y) { y = STFT (x, hop, window, width) }", **weights)
    assert_matches_runtime(model, [floats(2, 103)], atol=1e-4)


@pytest.mark.parametrize(("length", "hop", "cause"), [(20, 0, "must be positive"), (7, 2, "does not fit")])
def test_stft_refuses_frames_that_cannot_be_taken(length, hop, cause):
    model = parse("(float[1, n] x, int64 hop) => (y) { y = STFT (x, hop, , width) }", width=np.int64(8))
    with pytest.raises(tvmlite.TVMError, match=cause):
        tvmlite.compile(model)(floats(1, length), np.array(hop))
