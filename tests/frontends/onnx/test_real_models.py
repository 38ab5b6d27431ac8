import runpy
from pathlib import Path

import numpy as np
import pytest
from support.onnx_models import assert_same, floats, minilm_file, minilm_inputs, resnet18_file, session
from support.peers import data_file, require

import tvmlite

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_minilm_serves_every_shape_and_honours_its_mask():
    model, reference = tvmlite.compile(minilm_file()), session(minilm_file())
    for batch, length in (1, 1), (3, 37):
        feeds = minilm_inputs(batch, length)
        feeds["attention_mask"][-1, 20:] = 0
        assert_same(model(**feeds), reference.run(None, feeds), atol=1e-4)
    with pytest.raises(tvmlite.TVMError, match="513"):
        model(**minilm_inputs(1, 513))


def test_the_example_ranks_sentences_by_meaning(capsys):
    minilm_file("tokenizer.json"), require("tokenizers")
    runpy.run_path(EXAMPLES / "rank_sentences.py")["main"]("A cat is taking a nap.")
    _, first, second, third = capsys.readouterr().out.splitlines()
    assert "kitten" in first + second and "dozes" in first + second
    assert float(first.split()[0]) >= float(second.split()[0]) > float(third.split()[0])


def test_the_example_chats_in_four_bits(capsys):
    data_file("."), require("huggingface_hub"), require("safetensors"), require("tokenizers")
    runpy.run_path(EXAMPLES / "chat.py")["main"]("What is the capital of France?")
    printed = capsys.readouterr().out
    assert "Paris" in printed and "tokens a second" in printed


def test_resnet18_gives_the_runtimes_logits(pytestconfig):
    path, images = resnet18_file(pytestconfig.cache), floats(2, 3, 224, 224)
    assert_same(tvmlite.compile(path)(images), session(path).run(None, {"input": images}), atol=1e-4)


def test_the_example_classifies_images(pytestconfig, tmp_path, capsys):
    path, example = resnet18_file(pytestconfig.cache), runpy.run_path(EXAMPLES / "classify_images.py")
    images = np.random.default_rng(1).integers(0, 256, (1, 224, 224, 3), "uint8")
    np.save(tmp_path / "images.npy", images)
    example["main"](path, tmp_path / "images.npy")
    batch = ((images / np.float32(255) - example["MEAN"]) / example["DEVIATION"]).transpose(0, 3, 1, 2)
    assert f"[{session(path).run(None, {'input': batch})[0].argmax()}, " in capsys.readouterr().out
