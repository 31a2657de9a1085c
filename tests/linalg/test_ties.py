"""Repeated eigenvalues and singular values: the true derivative where the result is smooth, and an error elsewhere."""

import contextlib
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

from tests.sampling import sampled, thorough
from tinyad import UnsupportedError, custom_derivative, grad, hessian, hvp, jit, jvp, options, value_and_grad, vjp
from tinyad.runtime.interpreter import interpret

RNG = np.random.default_rng(0)
WEIGHTS, DIRECTION = RNG.normal(size=(2, 4, 4))
TURN = np.linalg.qr(RNG.normal(size=(3, 3)))[0]
RANK_ONE = np.outer([1.0, 2.0, 0.0, 2.0], [2.0, 1.0, 1.0, 0.5])
BOTH_WAYS = pytest.mark.parametrize("record", sampled([False, True], False))


@pytest.fixture(autouse=True)
def interpreted(request):
    with options.using(backend=None if "native" in request.node.name else interpret):
        yield


def weighted(a):
    return np.sum(WEIGHTS[: a.shape[-2], : a.shape[-1]] * (a.real + 2 * a.imag))


def central(f, x, direction, step=1e-3):
    """Sixth-order differences."""
    terms = (c * (f(x + k * step * direction) - f(x - k * step * direction)) for k, c in ((1, 45), (2, -9), (3, 1)))
    return sum(terms) / (60 * step)


def assert_both_modes(f, x, expected=None, atol=1e-9):
    if expected is None:
        expected = np.reshape([central(f, x, unit) for unit in np.eye(x.size).reshape(-1, *x.shape)], x.shape)
    direction = np.resize(DIRECTION, x.shape)
    assert_allclose(grad(f)(x), expected, rtol=1e-9, atol=atol)
    assert_allclose(jvp(f, (x,), (direction,))[1], np.sum(expected * direction), rtol=1e-9, atol=atol)


def polar(a):
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh


def function_of(phi, a):
    w, v = np.linalg.eigh(a + a.conj().T)
    return (v * phi(w / 2)) @ v.conj().T


def leading_pair(a):
    u, s, vh = np.linalg.svd(a)
    return weighted(s[0] * np.outer(u[:, 0], vh[0]))


def stationary(a):
    w, v = np.linalg.eig(a)
    top = v[:, np.argmax(w.real)].real
    return top[0] / top.sum()


def complement(a):
    extra = np.linalg.svd(a)[0][:, 2:]
    return weighted(extra @ extra.T)


SMOOTH = {
    "unused vectors": (leading_pair, RANK_ONE),
    "unused vectors of a tall matrix": (leading_pair, RANK_ONE[:, :2]),
    "a logarithm that is zero": (lambda a: weighted(function_of(np.log, a)), np.eye(3)),
    "an exponential at zero": (lambda a: weighted(function_of(np.exp, a)), np.zeros((2, 2))),
    "one function of another": (lambda a: weighted(function_of(np.log, function_of(np.sqrt, a))), 2 * np.eye(2)),
    "a near tie": (lambda a: weighted(function_of(np.sqrt, a)), TURN * [1, 1 + 1e-13, 2] @ TURN.T),
    "a Hermitian exponential": (lambda a: weighted(function_of(np.exp, a[0] + 1j * a[1])), np.zeros((2, 2, 2))),
    "a complex polar factor": (lambda a: weighted(polar(a[0] + 1j * a[1])), np.stack([np.eye(2)] * 2)),
    "the extra vectors' space": (complement, WEIGHTS[:, :2]),
    "a Markov chain": (stationary, (np.eye(3) + 1) / 4),
    "a Jordan block": (lambda a: np.sum(np.linalg.eigvals(a) ** 3).real, np.array([[1.0, 1.0], [0.0, 1.0]])),
}


@pytest.mark.parametrize("name", sampled(SMOOTH, "unused vectors", "a logarithm that is zero"))
def test_smooth_results_have_their_derivative(name):
    assert_both_modes(*SMOOTH[name])


@pytest.mark.parametrize("scale", sampled([1e-170, 1.0, 1e170], 1e170))
def test_the_polar_factor_of_a_rotation_at_any_scale(scale):
    turned = TURN.T @ WEIGHTS[:3, :3]
    expected = TURN @ (turned - turned.T) / 2 / scale
    assert_both_modes(lambda a: weighted(polar(a)), TURN * scale, expected, atol=1e-12 / scale)


@pytest.mark.parametrize("scale", sampled([1e-170, 1e170], 1e-170))
def test_singular_vectors_at_extreme_scales(scale):
    f, a = lambda a: polar(a)[0, 1], WEIGHTS[:, :3]
    assert jvp(f, (a * scale,), (DIRECTION[:, :3],))[1] * scale == pytest.approx(central(f, a, DIRECTION[:, :3]))


def test_native_hessian_of_principal_stretches_at_rest():
    def energy(e):
        return np.sum(np.linalg.eigvalsh(np.array([[1 + e[0], e[2]], [e[2], 1 + e[1]]])) ** 2)

    assert_allclose(grad(energy)(np.zeros(3)), [2, 2, 0], atol=1e-12)
    assert_allclose(hessian(energy)(np.zeros(3)), np.diag([2, 2, 4]), atol=1e-12)


@thorough
def test_a_mesh_that_is_partly_at_rest():
    def energy(stack):
        return np.sum((stack - polar(stack)) ** 2)

    stack = np.stack([np.eye(3), TURN, WEIGHTS[:3, :3]])
    direction = RNG.normal(size=stack.shape)
    expected = central(lambda x: 2 * (x - polar(x)), stack, direction)
    assert_allclose(hvp(energy, stack, direction), expected, atol=1e-9)


@thorough
def test_curvature_near_a_tie_keeps_its_digits():
    def energy(a):
        return np.sum((a - polar(a)) ** 2)

    a, direction = np.array([[0.6, 0.8], [-0.8, 0.6]]) * [1.3, 1.3 + 2e-7], DIRECTION[:2, :2]
    assert_allclose(hvp(energy, a, direction), central(lambda x: 2 * (x - polar(x)), a, direction), atol=1e-9)


@thorough
def test_a_used_vector_keeps_its_sign():
    def entry(a):
        return np.linalg.eigh(a)[1][0, -1]

    a = RANK_ONE @ RANK_ONE.T
    expected = central(lambda a: np.copysign(entry(a), entry(RANK_ONE @ RANK_ONE.T)), a, DIRECTION)
    assert np.sum(grad(entry)(a) * DIRECTION) == pytest.approx(expected)


@thorough
def test_float32():
    found = grad(lambda a: np.sum(np.float32(WEIGHTS[:2, :2]) * function_of(np.exp, a)))(np.zeros((2, 2), np.float32))
    assert found.dtype == np.float32
    assert_allclose(found, (WEIGHTS + WEIGHTS.T)[:2, :2] / 2, atol=1e-4)


def test_the_value_and_the_vectors_beside_it_are_numpys(capsys):
    def f(a):
        w, v = np.linalg.eigh(a)
        print("once")
        return weighted((v * np.sqrt(w)) @ v.T), v

    (value, vectors), _ = value_and_grad(f, has_aux=True)(np.eye(2))
    assert capsys.readouterr().out == "once\n"
    assert value == f(np.eye(2))[0]
    assert (vectors == np.eye(2)).all()


def truncated(a):
    u, s, vh = np.linalg.svd(a)
    return weighted((u * np.where(s > 1e-10, s, 0)) @ vh)


NOT_FOUND = {
    "a tied vector": (lambda a: np.linalg.eigh(a)[1][0, 1], np.eye(3)),
    "a tied vector that looks stationary": (lambda a: np.linalg.eigh(a)[1][0, 0] ** 2, np.eye(2)),
    "a kink": (lambda a: weighted(function_of(np.abs, a)), np.zeros((2, 2))),
    "an extra vector": (lambda a: np.linalg.svd(a)[0][0, 3] ** 2, WEIGHTS[:, :2]),
    "the polar factor of a singular matrix": (lambda a: weighted(polar(a)), RANK_ONE[:, :2]),
    "a branch point": (lambda a: np.linalg.eigvals(a).real.max(), np.array([[1.0, 1.0], [0.0, 1.0]])),
}


@pytest.mark.parametrize("name", sampled(NOT_FOUND, "a tied vector that looks stationary", "a kink"))
def test_other_results_are_refused(name):
    f, a = NOT_FOUND[name]
    with pytest.raises(UnsupportedError, match=r"(?s)repeated eigenvalues.*test_ties\.py"):
        grad(f)(a)


@thorough
@BOTH_WAYS
def test_a_threshold_that_the_long_steps_cross(record):
    with options.using(record=record):
        found = grad(truncated)(RANK_ONE)
    assert np.sum(found * DIRECTION) == pytest.approx(central(leading_pair, RANK_ONE, DIRECTION))


def coupled(phi):
    """Its first derivative at 0 is that of `phi` at the tie, and its second is -0.2 times that of `phi`."""

    def entry(t, values, sharpness):
        w, v = np.linalg.eigh(np.diag(values) + t * np.array([[0.3, 1, 0], [1, -0.5, 0], [0, 0, 0]], values.dtype))
        return ((v * phi(sharpness * w)) @ v.T)[0, 1]

    return entry


def fermi(x):
    return scipy.special.expit(0.5 - x)


SHARP = {
    "a Boltzmann factor": (lambda x: np.exp(-x), -1),
    "a Fermi function": (fermi, -fermi(0) * fermi(1)),
    "a bell": (lambda x: np.exp(-((x - 0.5) ** 2)), np.exp(-0.25)),
}


@BOTH_WAYS
@pytest.mark.parametrize("name", sampled(SHARP, "a Boltzmann factor", "a bell"))
def test_a_sharp_function_is_right_or_refused(name, record):
    phi, slope = SHARP[name]
    gradient = grad(coupled(phi))
    for top, sharpness in ((1.0, 1e3), (1.0, 1e5), (1e6, 1.0), (1.0, 1e11), (0.0, 1e21)):
        refusal = contextlib.suppress(*[UnsupportedError] * (sharpness > 1e10))
        with options.using(record=record), refusal:
            assert gradient(0.0, np.array([0, 0, top]), sharpness) == pytest.approx(slope * sharpness, rel=1e-9)


@thorough
def test_a_narrow_bump_on_a_smooth_function():
    bumpy = coupled(lambda w: np.sin(w) + 1e-8 * np.exp(-((1e5 * w - 0.5) ** 2)))
    assert grad(bumpy)(0.0, np.array([0, 0, 1.0]), 1.0) == pytest.approx(1 + 1e-3 * np.exp(-0.25), rel=1e-6)


@thorough
def test_rounding_errors_that_cancel_are_no_limit():
    with contextlib.suppress(UnsupportedError):
        found = hessian(coupled(fermi))(np.float32(0), np.float32([0, 0, 1]), np.float32(1))
        assert found == pytest.approx(-0.2 * fermi(0) * fermi(1) * (fermi(1) - fermi(0)), rel=1e-2)


def filtered(phi, a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return weighted((u * phi(s)) @ vh)


SINGULAR = np.array([[1.0, 0], [2, 0]])


@BOTH_WAYS
def test_vectors_undo_the_kink_of_a_zero_singular_value(record):
    def ridge(a):
        return weighted(a @ np.linalg.inv(a.T @ a + np.eye(2)))

    with options.using(record=record):
        assert_both_modes(lambda a: filtered(lambda s: s / (s * s + 1), a), SINGULAR, grad(ridge)(SINGULAR))


@BOTH_WAYS
def test_curvature_at_a_zero_singular_value(record):
    with options.using(record=record):
        found = hvp(lambda a: np.sum(np.linalg.svdvals(a) ** 2), SINGULAR, DIRECTION[:2, :2])
    assert_allclose(found, 2 * DIRECTION[:2, :2], rtol=1e-9)


@BOTH_WAYS
def test_a_kink_at_zero_singular_values_has_no_curvature(record):
    """The square of the nuclear norm of a 2 by 2 matrix is a polynomial while its determinant keeps one sign."""
    curvature = hessian(lambda t, a: np.linalg.norm(a + t * np.array([[1.0, 2], [3, -1]]), "nuc") ** 2)
    for a in (np.zeros((2, 2)), SINGULAR):
        with options.using(record=record), pytest.raises(UnsupportedError, match="repeated eigenvalues"):
            curvature(0.0, a)


@thorough
def test_a_null_vector_of_a_singular_matrix():
    def entry(a):
        return np.linalg.svd(a)[2][-1, 0]

    def slope(a):
        null = np.linalg.svd(a)[2][-1]
        return null[0] / null[1]

    direction = DIRECTION[:2, :2]
    assert_allclose(grad(entry)(SINGULAR), grad(slope)(SINGULAR) * np.linalg.svd(SINGULAR)[2][-1, 1], atol=1e-12)
    assert_allclose(hvp(slope, SINGULAR, direction), central(grad(slope), SINGULAR, direction), atol=1e-8)


@thorough
def test_a_kink_has_no_curvature_to_report():
    with pytest.raises(UnsupportedError, match="repeated eigenvalues"):
        hvp(lambda a: np.linalg.eigvalsh(a)[-1], np.eye(2), DIRECTION[:2, :2])


@thorough
def test_a_function_that_cannot_be_repeated_is_refused():
    def descend(a):
        a -= grad(lambda a: weighted(polar(a)))(a)

    with pytest.raises(UnsupportedError, match="repeated eigenvalues"):
        jit(descend)(a := np.eye(2))
    assert (a == np.eye(2)).all()


def test_a_recording_tells_unused_vectors_from_zeros_that_were_computed():
    def top(a):
        return np.linalg.eigh(a)[1][0, -1] ** 2

    with options.using(record=True):
        assert np.sum(grad(top)(a := RANK_ONE @ RANK_ONE.T) * DIRECTION) == pytest.approx(central(top, a, DIRECTION))
        assert_allclose(grad(lambda a: function_of(np.log, a)[0, 1])(np.eye(2)), [[0, 0.5], [0.5, 0]], atol=1e-12)


@thorough
def test_a_recording_takes_a_limit_with_one_run_of_the_function():
    runs, cube = [], custom_derivative(lambda x: x**3)
    cube.defjvp(lambda primals, tangents: (cube(primals[0]), 3 * primals[0] ** 2 * tangents[0]))

    def spectral(w):
        return cube(w) + np.array([math.exp(x) / (2 + x) for x in w]) + w / jit(lambda w: np.sum(np.cos(w)))(w)

    def f(a):
        runs.append(None)
        w, v = np.linalg.eigh(a + a.T)
        return np.sin(weighted((v * spectral(w)) @ v.T)) + w.max() ** 2 + w.min() ** 2

    a, direction = np.eye(2) / 4, DIRECTION[:2, :2]
    with options.using(record=True):
        slope, curvature = grad(f)(a), hvp(f, a, direction)
        other_order = grad(lambda a: jvp(f, (a,), (direction,))[1])(a)
        assert len(runs) == 3
        assert np.sum(slope * direction) == pytest.approx(central(f, a, direction), rel=1e-9)
        assert_allclose([curvature, other_order], [central(grad(f), a, direction)] * 2, rtol=1e-7)


@thorough
def test_a_recorded_kink_between_tied_values_keeps_its_curvature():
    def energy(a):
        w = np.linalg.eigvalsh(a)
        return abs(w[1] - w[0]) ** 2 + np.maximum(w[0], w[1]) ** 3 + np.minimum(w[0], w[1]) ** 3 + abs(w[0] + w[1])

    with options.using(record=True):
        found = hvp(energy, np.eye(2), np.array([[1.0, 0], [2, 0]]))
    assert_allclose(found, [[2 + 6, 0], [16 + 24, -2]], atol=1e-9)


@thorough
def test_a_recorded_limit_may_depend_on_an_outer_argument_that_misses_the_matrix():
    def slope(c):
        return jvp(lambda a: c**2 * weighted(function_of(np.exp, a)), (np.zeros((2, 2)),), (np.ones((2, 2)),))[1]

    with options.using(record=True):
        assert_allclose([grad(slope)(3.0), jvp(slope, (3.0,), (1.0,))[1]], 6 * WEIGHTS[:2, :2].sum())


@thorough
def test_a_pullback_needs_a_limit_for_other_adjoints_too():
    """The caller may be applying the chain rule, and these are what a square root at the identity sends back."""
    with pytest.raises(UnsupportedError, match="repeated eigenvalues"):
        vjp(lambda a: tuple(np.linalg.eigh(a)), np.eye(2))[1]((np.zeros(2), 1 - np.eye(2)))
    weights = WEIGHTS[:2, :2]
    assert_allclose(vjp(polar, np.eye(2))[1](weights)[0], (weights - weights.T) / 2, atol=1e-12)


def test_sorted_values_share_a_tie_evenly():
    assert_allclose(grad(lambda a: np.linalg.eigh(a)[0].sum())(np.eye(3)), np.eye(3))
    assert_allclose(grad(lambda a: scipy.linalg.eigvalsh(a)[-1])(np.diag([2.0, 1.0, 2.0])), np.diag([0.5, 0, 0.5]))
    assert_allclose(grad(lambda a: np.linalg.norm(a, "nuc"))(np.diag([2.0, 0.0])), np.diag([1.0, 0]))


@pytest.mark.parametrize("shape", sampled([(3, 2), (2, 3), (2, 2)]))
def test_complex_vectors_keep_lapacks_phases(shape):
    def f(a):
        u, s, vh = np.linalg.svd(a[0] + 1j * a[1], full_matrices=False)
        square = a[0, :2, :2] + 1j * a[1, :2, :2]
        return weighted(u * s) + weighted(vh) + weighted(np.linalg.eigh(square, "U")[1])

    a, direction = RNG.normal(size=(2, 2, *shape))
    assert jvp(f, (a,), (direction,))[1] == pytest.approx(central(f, a, direction, 1e-4))


def test_a_gradient_through_eigenvectors_is_right_before_at_and_after_a_tie():
    def logarithm(a):
        w, v = np.linalg.eigh(a)
        return np.trace((v * np.log(w)) @ v.T)

    gradient, apart = grad(logarithm), np.diag([1.0, 2, 4, 5, 8])
    for a in (apart, np.eye(5), apart):
        assert_allclose(gradient(a), np.linalg.inv(a), atol=1e-9)
