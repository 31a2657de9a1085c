"""The first calls of a long program are recorded, and nothing but their time shows it."""

import json

import numpy as np
import pytest

import tinyad
from tinyad.driver import dispatch, warm_up
from tinyad.recorder import accounts
from tinyad.recorder.islands import sites


@pytest.fixture(autouse=True)
def _everything_is_long(monkeypatch, unforced):
    monkeypatch.setattr(warm_up, "LONG", 0)


def test_it_is_compiled_once_it_has_been_called_often(compilations):
    gradient = tinyad.grad(lambda x: np.sum(np.sin(x)))
    for call in range(warm_up.CALLS + 2):
        np.testing.assert_allclose(gradient(np.arange(3.0) + call), np.cos(np.arange(3.0) + call), rtol=1e-15)
        assert len(compilations) == (call >= warm_up.CALLS)


def test_one_that_runs_for_long_is_compiled_at_once(compilations):
    def f(x):
        for _ in range(100_000):
            x = x + np.sin(0 * x)
        return x

    assert tinyad.grad(f)(1.0) == 1
    assert len(compilations) == 1


def test_one_whose_length_cannot_be_told_is_compiled_once_it_proves_long(compilations):
    def lowered(x):
        while x > 1:
            x -= 1
        return x * x

    assert tinyad.grad(lowered)(7.5) == 1
    assert not compilations
    assert tinyad.grad(lowered)(1e6 + 0.25) == 0.5
    assert len(compilations) == 1
    assert tinyad.grad(lowered)(7.5) == 1


def test_jit_demands_one_compilation(compilations):
    gradient = tinyad.grad(lambda x: 2 * tinyad.jit(np.sin)(x))
    assert [gradient(0.0) for _ in range(warm_up.CALLS + 2)] == [2] * (warm_up.CALLS + 2)
    assert len(compilations) == 1


def test_what_only_compiled_code_can_do_is_still_done():
    def log_entry(a):
        w, v = np.linalg.eigh((a + a.T) / 2)
        return ((v * np.log(w)) @ v.T)[0, 1]

    np.testing.assert_allclose(tinyad.grad(log_entry)(np.eye(2)), [[0, 0.5], [0.5, 0]], atol=1e-10)
    np.testing.assert_array_equal(tinyad.hessian(lambda w: np.linalg.norm(w) ** 2)(np.zeros(2)), 2 * np.eye(2))


def long_to_stage(x):
    for name in "abcdefghijklmnopqrstuvwxyz":
        x = np.sin(x) if name < "c" else x + 0.0
    return x


def test_staging_gives_up_and_is_later_tried_for_longer(monkeypatch, compilations):
    monkeypatch.setattr(warm_up, "STEPS", 20)
    monkeypatch.setattr(warm_up, "CALLS", 0)
    assert tinyad.grad(long_to_stage)(0.0) == 1
    assert "it would take long to compile" in repr(tinyad.explain(long_to_stage, 0.0))
    assert not compilations
    monkeypatch.setattr(dispatch, "_PATIENCE_IF_TOO_LONG", 0)
    assert [tinyad.value_and_grad(long_to_stage)(0.0) for _ in range(5)] == [(0, 1)] * 5
    assert len(compilations) == 1


def test_staging_gives_up_on_a_graph_with_many_paths(monkeypatch):
    def f(x):
        node = [x]
        for _ in (0,) * 40:
            node = [node, node, x]
        return x * (node if x > 0 else [x])[-1]

    monkeypatch.setattr(warm_up, "STEPS", 2000)
    assert tinyad.grad(f)(1.5) == 3.0


def test_what_must_be_compiled_is_staged_to_the_end(monkeypatch):
    monkeypatch.setattr(warm_up, "STEPS", 20)
    assert tinyad.grad(long_to_stage, memory_limit="1MB")(0.0) == 1


def test_a_wide_function_compiles(only_compiled):
    point = {f"k{k}": k / 7 for k in range(300)}
    found = tinyad.grad(lambda p: sum(v * v * v for v in p.values()))(point)
    assert found == pytest.approx({key: 3 * v * v for key, v in point.items()}, rel=1e-15)


def test_a_hot_function_is_not_staged_for_every_new_argument(monkeypatch, unforced):
    def series(x, name):
        for letter in name:
            x = x + ord(letter) * 1e-9 * x
        return x

    def f(x):
        return sum(series(x, json.dumps(k)) for k in range(1000, 1200))

    stagings, stage_call = [], dispatch.stage_call
    monkeypatch.setattr(dispatch, "stage_call", lambda *args: stagings.append(args) or stage_call(*args))
    for name, value in {"HOT": 1e-3, "_WORTH_A_CALL": 0, "_COMPILING_AN_OP": 1}.items():
        monkeypatch.setattr(sites, name, value)
    monkeypatch.setattr(sites.LoopSite, "is_due", lambda *_: False)
    monkeypatch.setattr(accounts, "can_afford_compiling", lambda: True)
    monkeypatch.setattr(sites, "_plans", {})
    assert tinyad.grad(f)(1.0) == pytest.approx(f(1.0))
    assert len(stagings) < 20
