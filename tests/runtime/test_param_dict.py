import struct

import numpy as np
import pytest

from tvmlite import TVMError, nd, relay, runtime


def by_hand(name=b"w", code=2, bits=32, shape=(2,), data=b"\0\0\x80?\0\0\0@"):
    """One array, laid out field by field as TVM does."""
    names = struct.pack("<4Q", 0xF7E58D4F05049CB7, 0, 1, len(name)) + name
    head = struct.pack("<3Q3iBBH", 1, 0xDD5E40F096B4A13F, 0, 1, 0, len(shape), code, bits, 1)
    return names + head + struct.pack(f"<{len(shape) + 1}q", *shape, len(data)) + data


def test_the_bytes_are_those_of_tvm():
    assert relay.save_param_dict({"w": nd.array(np.float32([1, 2]))}) == by_hand()
    assert relay.load_param_dict(by_hand())["w"].numpy().tolist() == [1, 2]
    assert relay.save_param_dict({"w": np.array([True, False])}) == by_hand(code=1, bits=1, data=b"\1\0")


def test_any_array_comes_back(tmp_path):
    grid = np.arange(12).reshape(3, 4)
    params = {"größe": grid.T, "": np.float16(3), "none": grid[:0].astype("uint8"), "flags": grid > 4}
    params |= {"lanes": nd.empty((3,), "int64x4").copyfrom(grid), "half": nd.empty((0,), "bfloat16")}
    runtime.save_param_dict_to_file(params, tmp_path / "net.params")
    loaded = runtime.load_param_dict_from_file(tmp_path / "net.params")
    assert list(loaded) == list(params)
    for name, value in params.items():
        assert (loaded[name].dtype, loaded[name].shape) == (str(value.dtype), value.shape)
        np.testing.assert_array_equal(loaded[name].numpy(), np.asarray(value))


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"x" * 40, "start with the number 0xf7e5"),
        (by_hand()[:-1], "cut short.*'w' needs 8 bytes, got 7"),
        (by_hand() + b"!", "1 bytes follow"),
        (by_hand(name=b"\xff"), "utf-8"),
        (by_hand(code=99), "unknown type code 99"),
        (by_hand(shape=(2**40, 2**40)), "8 bytes, which do not fit"),
        (by_hand(shape=(-1, -2)), "negative"),
        ("text", "expected the bytes"),
    ],
)
def test_damage_is_refused_with_its_cause(data, cause):
    with pytest.raises(TVMError, match=cause):
        runtime.load_param_dict(data)


def test_no_cut_or_changed_byte_raises_anything_else():
    whole = by_hand()
    for place in range(len(whole)):
        with pytest.raises(TVMError):
            runtime.load_param_dict(whole[:place])
        try:
            (loaded,) = runtime.load_param_dict(whole[:place] + b"\xfe" + whole[place + 1 :]).values()
        except TVMError:
            continue
        assert loaded.shape == (2,)
