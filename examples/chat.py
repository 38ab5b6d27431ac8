"""Chat with SmolLM2-135M-Instruct in 4 bits, and print the tokens a second.

Usage: python chat.py ["a question" ...]. With no question it reads them from the terminal.
Needs onnx, huggingface_hub, safetensors and tokenizers. The first run downloads 270 MB.

The model is written here as ONNX, from its published weights, with the operators that ONNX Runtime's tools use for it.
"""

import contextlib
import json
import sys
import time
from pathlib import Path

import ml_dtypes  # noqa: F401  It comes with onnx, and teaches NumPy the bfloat16 of the weights.
import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tvmlite

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
BLOCK, CONTEXT, LONGEST_ANSWER = 32, 4096, 300


def in_4_bits(matrix):
    """Return the packed bytes, the scales and the packed zero points of each block of a matrix's rows."""
    blocks = np.float32(matrix).reshape(len(matrix), -1, BLOCK)
    low, high = np.minimum(blocks.min(-1, keepdims=True), 0), np.maximum(blocks.max(-1, keepdims=True), 1e-9)
    scales = (high - low) / 15
    zeros = np.rint(-low / scales)
    steps, zeros = np.uint8(np.clip(np.rint(blocks / scales) + zeros, 0, 15)), np.uint8(zeros[..., 0])
    return steps[..., ::2] | steps[..., 1::2] << 4, scales[..., 0], zeros[:, ::2] | zeros[:, 1::2] << 4


def as_onnx(config, weights):
    """Return a model from new tokens and the cache to the scores of the next token and the longer cache."""
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    depth = config["hidden_size"] // heads
    angles = np.outer(np.arange(CONTEXT), config["rope_theta"] ** (-np.arange(0, depth, 2) / depth))
    constants = {"cos": np.float32(np.cos(angles)), "sin": np.float32(np.sin(angles)), "last": np.int64([-1])}
    nodes = []

    def node(operator, *inputs):
        """Add a node whose inputs are names or arrays, and return the name of its output."""
        output, names = f"v{len(nodes)}", []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"{output}_{len(names)}")
            if not isinstance(value, str):
                constants[names[-1]] = value
        nodes.append(f"{output} = {operator}({', '.join(names)})")
        return output

    def linear(x, name):
        matrix = weights[f"{name}.weight"]
        sizes = f"N = {len(matrix)}, K = {matrix.shape[1]}, block_size = {BLOCK}"
        return node(f"com.microsoft.MatMulNBits<{sizes}, bits = 4, accuracy_level = 4>", x, *in_4_bits(matrix))

    def norm(x, name):
        gain = np.float32(weights[f"{name}.weight"])
        return node(f"SimplifiedLayerNormalization<epsilon = {config['rms_norm_eps']:.9f}>", x, gain)

    x = node("Cast<to = 1>", node("Gather", weights["model.embed_tokens.weight"], "tokens"))
    for n in range(config["num_hidden_layers"]):
        layer = f"model.layers.{n}"
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(h, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        nodes.append(f"""seen{n}, keys{n}, values{n} =
            com.microsoft.GroupQueryAttention<num_heads = {heads}, kv_num_heads = {groups}, do_rotary = 1>(
            {q}, {k}, {v}, past_keys{n}, past_values{n}, position, length, cos, sin)""")
        x = node("Add", x, linear(f"seen{n}", f"{layer}.self_attn.o_proj"))
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(h, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        h = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
        x = node("Add", x, linear(h, f"{layer}.mlp.down_proj"))
    scores = linear(norm(node("Gather<axis = 1>", x, "last"), "model.norm"), "model.embed_tokens")

    cache = [f"{part}{n}" for n in range(config["num_hidden_layers"]) for part in ("keys", "values")]
    pasts = ", ".join(f"float[1, {groups}, past, {depth}] past_{name}" for name in cache)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        chat (int64[1, new] tokens, int32[1] position, int32 length, {pasts}) => ({scores}, {", ".join(cache)})
        {{ {" ".join(nodes)} }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    return model, [np.zeros((1, groups, 0, depth), "float32") for _ in cache]


class Chat:
    """One conversation. The cache holds all that has been said, so each token is read once."""

    def __init__(self):
        config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        # From version 1 of tokenizers on, a tokenizer is compiled before use.
        self.tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        proto, self.cache = as_onnx(config, load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
        self.model, self.end, self.unread = tvmlite.compile(proto), config["eos_token_id"], SYSTEM

    def next_token(self, tokens):
        length = self.cache[0].shape[2] + len(tokens)
        if length > CONTEXT:
            sys.exit(f"\nThe conversation is longer than {CONTEXT} tokens.")
        scores, *self.cache = self.model(np.int64([tokens]), np.int32([length - 1]), np.int32(length), *self.cache)
        return int(scores.argmax())

    def answer(self, question):
        prompt = self.tokenizer.encode(f"{self.unread}<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n")
        start = time.perf_counter()
        token, said, shown = self.next_token(prompt.ids), [], ""
        read = time.perf_counter()
        while token != self.end and len(said) < LONGEST_ANSWER:
            said.append(token)
            # A character may take several tokens.
            text = self.tokenizer.decode(said).rstrip("\N{REPLACEMENT CHARACTER}")
            print(text[len(shown) :], end="", flush=True)
            token, shown = self.next_token([token]), text
        reading, writing = len(prompt.ids) / (read - start), len(said) / (time.perf_counter() - read)
        print(f"\n[prompt: {reading:.0f} tokens a second; answer: {writing:.0f} tokens a second]")
        self.unread = "<|im_end|>\n"


def typed_questions():
    with contextlib.suppress(EOFError):
        while True:
            yield input("> ")


def main(*questions):
    chat = Chat()
    for question in questions or typed_questions():
        chat.answer(question)


if __name__ == "__main__":
    main(*sys.argv[1:])
