"""Rank sentences by their similarity to a query, with MiniLM and topk.

Usage: python rank_sentences.py ["a query"]. Needs onnx, huggingface_hub and tokenizers.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tvmlite
from tvmlite import relay

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The stock market fell sharply on Monday.",
    "A kitten is sleeping on the sofa.",
    "Simmer the tomatoes for twenty minutes.",
    "The compiler unrolls and vectorizes the inner loop.",
    "Our dog chases a ball in the garden.",
    "The cat dozes on the couch all afternoon.",
    "Interest rates are expected to rise.",
]


def tokenize(texts):
    """Return MiniLM's inputs for `texts`, padded to the longest."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    # From version 1 of tokenizers on, a tokenizer is compiled before use.
    encodings = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode_batch(texts)
    # This tokenizer pads to 128 tokens, and our model takes any length.
    longest = max(sum(encoding.attention_mask) for encoding in encodings)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(encoding, field)[:longest] for encoding in encodings], "int64")
        for name, field in fields.items()
    }


def compile_ranking(k):
    """Return a function from token vectors to the k texts that are closest to the first, by cosine similarity."""
    tokens = relay.var("tokens", shape=(relay.Any(), relay.Any(), 384))
    mask = relay.var("mask", shape=(relay.Any(), relay.Any()), dtype="int64")
    totals = relay.sum(tokens * relay.expand_dims(mask.astype("float32"), axis=2), axis=1)
    units = totals / relay.sqrt(relay.sum(totals * totals, axis=1, keepdims=True))
    query, others = relay.split(units, [1])
    best = relay.topk(relay.sum(query * others, axis=1), k=k)
    return tvmlite.compile(tvmlite.IRModule.from_expr(relay.Function([tokens, mask], best.astuple())))


def main(query="A cat is taking a nap."):
    encoder = tvmlite.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    inputs = tokenize([query, *SENTENCES])
    scores, positions = compile_ranking(k=3)(encoder(**inputs), inputs["attention_mask"])
    print(query)
    for score, position in zip(scores, positions):
        print(f"  {score:.3f}  {SENTENCES[position]}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
