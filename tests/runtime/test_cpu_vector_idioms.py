"""Loops that LLVM's vectoriser treats specially, at lengths that reach its code, against plain Python."""

import numpy as np
import pytest

import tinyad


def conditional_exchange(a, b):
    for i in range(len(a)):
        item = b[i]
        if item > 0:
            item, a[i] = a[i], item
        b[i] = item


def exchange_of_an_earlier_read(a, b):
    for i in range(len(a)):
        old, item = a[i], b[i]
        if item > 0:
            a[i] = item
        b[i] = old if item > 0 else item


def repeating_pattern(a, b):
    for i in range(len(a)):
        a[i] += b[i % 4] + b[i % 2 + 5] * b[i // 2] - b[i & 7]


def last_and_first_match(a, b):
    last = scaled = first = -1
    for i in range(len(a)):
        if a[i] > 6:
            last, scaled = i, 4 * i + 1
    for i in range(len(a) - 1, -1, -1):
        if b[i] > 6:
            first = 3 * i
    return last, scaled, first


def last_scaled_match(a, b):
    found = -1
    for i in range(len(a)):
        if a[i] == a[1]:
            found = 4 * i
    return found


def last_value(a, b):
    kept = b[0]
    for i in range(len(a)):
        if a[i] > 6:
            kept = b[i]
    return kept


def extremes_with_ties(a, b):
    best, where, least, there = a[0], 0, b[0], 0
    for i in range(len(a)):
        if a[i] > best:
            best, where = a[i], i
    for i in range(len(b)):
        if b[i] <= least:
            least, there = b[i], i
    return best, where, least, there, np.argmax(a), np.argmin(b), a.max(), max(b)


def any_and_count(a, b):
    seen, count = False, 0
    for i in range(len(a)):
        if a[i] == b[i]:
            seen = True
        count += a[i] < b[i]
    return seen, count


def early_exit(a, b):
    for i in range(len(a)):
        if a[i] + b[i] > 13:
            return i
    return -1


def previous_values(a, b):
    before = older = b[0]
    for i in range(len(a)):
        now = a[i]
        a[i] = now - before + 2 * older
        before, older = now, before
    return older


def strides_and_reversal(a, b):
    for i in range(len(a) // 3):
        if b[-1 - i] > 0:
            a[3 * i], a[3 * i + 2] = a[3 * i + 2], b[-1 - i]


def compaction(a, b):
    count = 0
    for i in range(len(a)):
        if a[i] > 0:
            b[count] = a[i]
            count += 1
    return count


IDIOMS = [
    conditional_exchange, exchange_of_an_earlier_read, repeating_pattern, last_and_first_match, last_scaled_match,
    last_value, extremes_with_ties, any_and_count, early_exit, previous_values, strides_and_reversal, compaction,
]  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_native_code_does_what_python_does(idiom, dtype):
    random = np.random.default_rng(0)
    for length in (300, 9, 16, 31, 72, 100):
        expected = random.integers(-9, 9, (2, length)).astype(dtype)
        got = [row.copy() for row in expected]
        assert tinyad.jit(idiom)(*got) == idiom(*expected)
        np.testing.assert_array_equal(got, expected)
