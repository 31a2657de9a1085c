"""The names that a row may use. Each is made at two sizes, so that its extents are static once and dynamic once."""

import logging
from dataclasses import dataclass

import numpy as np

SIZES = {"static": (3, 4), "dynamic": (5, 6)}
"""The extents `n` and `m`, which a row may use too."""


class Elastic:
    def energy(self):
        return self.stiffness * self.length**2


@dataclass
class Spring(Elastic):
    stiffness: float
    length: np.ndarray


GLOBALS = {"Spring": Spring, "LOG": logging.getLogger(__name__)}


def make_inputs(n, m):
    rng = np.random.default_rng(n)

    def signed(*shape):
        """Of both signs, distinct, and away from zero and from whole numbers."""
        size = int(np.prod(shape))
        magnitudes = np.linspace(0.2, 1.8, size) + rng.uniform(0.011, 0.019, size)
        return (rng.permutation(magnitudes) * np.resize([1, -1], size)).reshape(shape)

    def with_nan(array):
        array.flat[1::4] = np.nan
        return array

    square = signed(n, n)
    return {
        "s": 0.73,
        "t": -1.37,
        "k": 2,
        "x": signed(n),
        "y": signed(n),
        "z": signed(n),
        "u": signed(m),
        "v": signed(m),
        "p": rng.uniform(0.1, 0.9, n),
        "q": rng.uniform(0.1, 0.9, n),
        "rising": np.cumsum(rng.uniform(0.3, 0.9, n)) - 1,
        "A": signed(n, m),
        "B": signed(n, m),
        "C": signed(m, n),
        "F": np.asfortranarray(signed(n, m)),
        "strided": signed(2 * n, 2 * m)[::2, ::-2],
        "M": signed(n, n) + 3 * np.eye(n),
        "S": square @ square.T + np.eye(n),  # symmetric and positive definite
        "T": signed(2, n, m),
        "x32": signed(n).astype(np.float32),
        "A32": signed(n, m).astype(np.float32),
        "xnan": with_nan(signed(n)),
        "Anan": with_nan(signed(n, m)),
        "empty": np.zeros(0),
        "i": np.resize([2, 0, 2, 1], n),  # valid subscripts, which repeat
        "j": np.resize([-1, 1, 0], n),
        "I": rng.integers(-4, 9, (n, m)),
        "i8": np.resize([100, -3, 77], n).astype(np.int8),
        "mask": np.resize([True, False, True], n),
        "Mask": signed(n, m) > -0.5,
        # Kinks and poles, at which differences mean nothing: use these in `value_only` rows.
        "ties": np.resize([1.0, -2.0, 1.0, 0.0, -2.0], n),
        "edges": np.array([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, np.inf, -np.inf, np.nan]),
    }
