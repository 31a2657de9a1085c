"""Random subscripts and chains of views, each read, written through and differentiated as a row of the table is."""

import random

import pytest

import tinyad
from tests.lib import harness
from tests.lib.inputs import SIZES
from tinyad.runtime.interpreter import interpret

SEEDS = range(12)
ENTRIES = (
    *("0", "-1", "k - 1", "None", ":", ":", "1:", "::-1", ":k", "-1:0:-k", "k:k"),
    *("[1, 0]", "[-1]", "[[0], [1]]", "i[:2] % 2", "np.array(1)", "True"),
)
MASKS = ("[True, False]", "mask", "u > 0")  # one for each axis of T
STEPS = (
    *(".T", ".ravel()", ".reshape(-1)", ".reshape(2, -1)", ".reshape(-1, 1)", ".reshape(-1, 2, order='F')"),
    *("[::-1]", "[..., ::2]", "[1:]", "[None]", "[..., :2]", ".swapaxes(0, -1)", ".copy()", ".copy('K')"),
    *(".squeeze()", ".astype(float)", ".clip(0)", ".cumsum(0)", "[..., [0, 0]]", ".repeat(2, -1)"),
)


def random_subscript(rng):
    entries = [rng.choice((*ENTRIES, mask, mask)) for mask in MASKS][: rng.randint(1, 3)]
    if rng.random() < 0.3:
        entries.insert(rng.randint(0, len(entries)), "...")
    key = ", ".join(entries)
    return rng.choice([f"T[{key}]", f"T[{key}] = s; T", f"T[{key}] *= np.sin(T[{key}]); T"])


def random_views(rng):
    chain = rng.choice(["A", "F", "T", "strided"]) + "".join(rng.choices(STEPS, k=3))
    return f"a = {chain}; a += s; a"


def check(code, size):
    with tinyad.options.using(backend=interpret):
        harness.check(harness.Row(code, error=harness.plain_error(code, *size)), *size)


@pytest.mark.parametrize("seed", SEEDS)
def test_subscript(seed):
    rng = random.Random(seed)
    check(random_subscript(rng), rng.choice(list(SIZES.values())))


@pytest.mark.parametrize("seed", SEEDS)
def test_views_are_right_or_refused(seed):
    rng = random.Random(seed)
    try:
        check(random_views(rng), rng.choice(list(SIZES.values())))
    except tinyad.UnsupportedError as refusal:
        assert "either a view or a copy" in refusal.cause
