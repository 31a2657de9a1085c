"""`to_jax`, against JAX's own checks and its own derivatives."""

import numpy as np
import pytest

import tinyad
from tests.ecosystem.simulators import Scaler, Tank, counted_square, diffuse, drain
from tests.optional import import_or_skip
from tinyad import options
from tinyad.interop import to_jax

jax = import_or_skip("jax")
jnp = jax.numpy


def diffuse_in_jax(field, rate, steps):
    for step in range(steps):
        change = (field[:-2] - 2 * field[1:-1] + field[2:]) * jnp.cos(field[1:-1])
        field = field.at[1:-1].add(rate * 0.9**step * change)
    return field[1:] * rate


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_a_network_under_jit_grad_and_vmap(dtype, tolerance):
    def loss(simulate, weights, rate, batch):
        hidden = jax.vmap(lambda row: simulate(jnp.tanh(row @ weights), rate, steps=3))(batch)
        return jnp.sum(hidden**2)

    rng, gradient = np.random.default_rng(0), jax.jit(jax.value_and_grad(loss, (1, 2)), static_argnums=0)
    args = rng.normal(size=(2, 7)).astype(dtype), dtype(0.2), rng.normal(size=(3, 2)).astype(dtype)
    with jax.enable_x64(dtype is np.float64):
        found, expected = (jax.tree.leaves(gradient(one, *args)) for one in (to_jax(diffuse), diffuse_in_jax))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance, strict=True)


def test_containers_keywords_and_results_that_are_not_floats():
    def total(area, levels, which):
        steps, nothing, scaled = to_jax(drain)(Tank(area), inputs={"levels": levels, "which": which})["more"]
        return scaled.sum(), (steps, nothing)

    (by_area, by_levels), aux = jax.jit(jax.grad(total, (0, 1), has_aux=True))(2.0, jnp.array([3.0, 5.0]), 1)
    assert aux == (3, None)
    np.testing.assert_allclose([by_area, *by_levels], [-7.5, 0.625, 1.625])


@pytest.mark.parametrize("is_recorded", [False, True])
def test_what_it_captures_is_taken_while_tracing(is_recorded):
    def total(x):
        scaler, found = Scaler(), 0
        for weight in (1.0, 10.0):
            scaler.weights[:] = weight
            found += to_jax(scaler)(x)
        return found

    with options.using(record=is_recorded):
        value, gradient = jax.value_and_grad(jax.jit(total))(jnp.ones(6))
        np.testing.assert_array_equal([value, *gradient], [66] + [33] * 6)


def test_a_recorded_function_keeps_its_effects_unless_tracing_changes_a_class_that_it_reads():
    class Settings:
        scale = 2.0

    def scaled(x):
        calls.append(None)
        return Settings.scale * x

    def changing(x):
        first, Settings.scale = to_jax(scaled)(x), 3.0
        return first + to_jax(scaled)(x)

    calls = []
    with options.using(record=True):
        assert jax.jit(lambda x: to_jax(scaled)(to_jax(scaled)(x)))(1.0) == 4
        assert len(calls) == 4  # two of them for the shapes
        with pytest.raises(Exception, match="changed while JAX was tracing"):
            jax.jit(changing)(1.0).block_until_ready()


def test_shapes_are_found_without_running_the_function():
    def orbit(start, times):
        out, state = np.empty((times[-1] + 1, len(start))), start
        for k in range(len(out)):
            while not state[0] > 1:  # would never end on zeros or NaN
                state = state * 2
            out[k] = state = np.linalg.solve(np.eye(len(state)) * 2, state)
        return out[1:], state

    shapes = jax.eval_shape(lambda start: to_jax(orbit)(start, np.array([2, 5, 8, 11, 13])), jnp.ones(9))
    assert [one.shape for one in shapes] == [(13, 9), (9,)]


def test_a_shape_that_depends_on_a_jax_array_must_be_given(only_compiled):
    def repeated(x, count):
        return {"z": np.ones(count) * x, "a": x}

    with pytest.raises(tinyad.UnsupportedError, match="result_shape"):
        to_jax(repeated)(jnp.float32(2), jnp.int32(7))
    shapes = {"a": jax.ShapeDtypeStruct((), np.float32), "z": jax.ShapeDtypeStruct((7,), np.float32)}
    assert jax.jit(jax.grad(lambda x, count: to_jax(repeated, shapes)(x, count)["z"].sum()))(2.0, 7) == 7


def test_a_wrong_result_shape_is_an_error_even_if_only_the_backward_pass_runs():
    function = to_jax(lambda x: x[x > 0], jax.ShapeDtypeStruct((9,), np.float32))
    with pytest.raises(Exception, match=r"Expected: \(9,\), Actual: \(6,\)"):
        jax.jit(jax.grad(lambda x: function(x).sum()))(jnp.ones(6)).block_until_ready()


def test_a_backward_pass_runs_the_function_again_only_for_a_tape_that_was_dropped(only_compiled):
    function, runs = counted_square()
    gradient = jax.jit(jax.grad(lambda rows: jax.vmap(to_jax(function))(rows).sum()))
    for rows, reruns in ((3, 0), (20, 4)):
        runs.clear()
        x = np.arange(2.0 * rows, dtype=np.float32).reshape(rows, 2)
        np.testing.assert_array_equal(gradient(x), 8 * x)
        assert len(runs) == rows + reruns


@pytest.mark.usefixtures("any_python")
def test_a_function_that_does_not_compile():
    calls = []

    def cubes(x):
        calls.append(1)
        return np.sum(x**3)

    x = jax.numpy.array([1.0, 2.0])
    assert jax.jit(jax.grad(tinyad.interop.to_jax(cubes, jax.ShapeDtypeStruct((), x.dtype))))(x).tolist() == [3, 12]
    assert calls == [1]
    assert jax.grad(tinyad.interop.to_jax(cubes))(x).tolist() == [3, 12]
