"""Damaged text gives a graph or a TVMError, and nothing else. TVMLITE_FUZZ_ROUNDS makes the run longer."""

import os
import random
import re
from contextlib import suppress

import pytest
from support.mlir_text import LOWERED_MODULE, NEW_MODULE, OLD_MODULE, imported

from tvmlite import TVMError
from tvmlite._frontends.stablehlo.table import CONVERTERS

ROUNDS = int(os.environ.get("TVMLITE_FUZZ_ROUNDS", "600"))
_TOKEN = r'[%@#!^]?[\w.]+|"[^"\n]*"|\S'
_NUMBERS = ["0", "1", "2", "3", "4", "-1", "-7", "2147483648", "9223372036854775808", "9" * 5000, "1.5", "?", "[]"]
_NAMES = [name if "." in name else f"stablehlo.{name}" for name in CONVERTERS if not name.startswith("@")]
_ELEMENTS = ["i1", "i8", "ui64", "i32", "f16", "bf16", "f32", "complex<f32>"]
# A pattern, and what may replace it: most changes keep the syntax, so that they reach the converters.
_CHANGES = [
    (r"(?<![\w%#])-?\d+(?=[,\]>:]| :)", _NUMBERS),
    (r"(?<=[<x])\d+(?=x)", _NUMBERS),
    (r"(?:stablehlo|mhlo|chlo|arith|tensor|linalg|cf|scf)\.\w+(?=[\" (])", _NAMES),
    (r"(?<=[<x])(?:[fi]32|i1)", _ELEMENTS),
    (r"%\w+(?:#\d)?", None),
    (r"\^\w+", None),
    (r"tensor<[\w?]+>", None),
    (r"\[[\d, ]*\]", None),
    (r"\w+ = [^,>}\n]+,", ["", " "]),
    (_TOKEN, None),
    (_TOKEN, ["", "\0", "é", '"', "//", *"()[]{}<>,:=%@#!^"]),
]


def damaged(text, rng):
    """Return `text` after a few changes. A replacement of None is another match of the same pattern."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        pattern, replacements = rng.choice(_CHANGES)
        if found := list(re.finditer(pattern, text)):
            old, new = rng.choice(found), rng.choice(replacements) if replacements else rng.choice(found)[0]
            if old[0].startswith("tensor") and rng.random() < 0.7:
                text = text.replace(old[0], new)
            else:
                text = text[: old.start()] + new + text[old.end() :]
    return text


def fuzz(texts, rounds):
    for seed in range(rounds):
        rng = random.Random(seed)
        with suppress(TVMError):
            imported(damaged(rng.choice(texts), rng))


def test_text_written_by_hand():
    fuzz([OLD_MODULE, NEW_MODULE], ROUNDS)


def test_lowered_text():
    fuzz([LOWERED_MODULE], ROUNDS)


@pytest.mark.parametrize("generic", [False, True])
def test_text_from_jax(generic):
    from support.jax_functions import FUNCTIONS, jax

    modules = [jax.jit(function).lower(*arguments).compiler_ir() for function, *arguments in FUNCTIONS.values()]
    texts = [module.operation.get_asm(print_generic_op_form=generic) for module in modules]
    fuzz([text for text in texts if len(text) < 9000], ROUNDS // 2)
