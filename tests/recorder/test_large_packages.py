"""A solver's callback may lead into a package that is too large to search on every call."""

import importlib
import pathlib
import sys
import types

import pytest
from scipy.optimize import brentq

import tinyad
from tinyad.recorder import installed, reach

pytestmark = pytest.mark.usefixtures("recorded")
SOURCE = """
from scipy.optimize import brentq

RATE, TABLE, LAST = 0.0, {"rate": 0.0}, None


class Settings:
    rate = 0.0


def remembering():
    rate = 0.0

    def rate_now(*new):
        nonlocal rate
        (rate,) = new or (rate,)
        return rate

    return rate_now


CURRENT, remembered = Settings(), remembering()


def set_rate(rate):
    global RATE
    RATE = rate


def _innermost(t, rate):
    global LAST
    LAST = rate + RATE + TABLE["rate"] + Settings.rate + vars(CURRENT).get("rate", 0.0) + remembered()
    return LAST * t - 1


def _inner(t, rate):
    return _innermost(t, rate)


def residual(t, rate=0.0):
    return _inner(t, rate)


def last_rate(rate):
    brentq(residual, 0, 2, args=(rate,))
    return LAST


def last_seen():
    return LAST
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    for folder in ("large_model", "large_model-1.0.dist-info"):
        (tmp_path / folder).mkdir()
    (tmp_path / "large_model/__init__.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    for name in (f"large_model.part_{k}" for k in range(installed.LARGE)):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    yield importlib.import_module("large_model")
    del sys.modules["large_model"]


def test_its_inner_functions_are_not_searched(package):
    assert package._innermost in reach.walk([package.residual], reach.is_foreign)
    assert package._innermost not in reach.changeable([package.residual])


def test_a_root_depends_on_what_the_callback_is_given(package):
    assert tinyad.grad(lambda x: brentq(package.residual, 0, 2, args=(x,)))(2.0) == pytest.approx(-1 / 4)


@pytest.mark.parametrize(
    "store",
    [
        lambda package, x: package.set_rate(x),
        lambda package, x: setattr(package, "RATE", x),
        lambda package, x: package.TABLE.update(rate=x),
        lambda package, x: setattr(package.Settings, "rate", x),
        lambda package, x: setattr(package.CURRENT, "rate", x),
        lambda package, x: package.remembered(x),
    ],
)
def test_a_root_depends_on_the_variables_of_the_package(package, store):
    def root(x):
        store(package, x)
        return brentq(package.residual, 0, 2)

    assert tinyad.grad(root)(2.0) == pytest.approx(-1 / 4)


def test_a_variable_may_be_changed_by_way_of_an_argument(package):
    residual = package.residual

    def root(x, table):
        table["rate"] = x
        return brentq(residual, 0, 2)

    assert tinyad.grad(root)(2.0, package.TABLE) == pytest.approx(-1 / 4)


def test_what_the_callback_leaves_there_has_no_derivative(package):
    with pytest.raises(tinyad.UnsupportedError, match="brentq"):
        tinyad.grad(package.last_rate)(2.0)

    residual, last_seen = package.residual, package.last_seen
    with pytest.raises(tinyad.UnsupportedError, match="brentq"):
        tinyad.grad(lambda x: 0 * brentq(residual, 0, 2, args=(x,)) + last_seen())(2.0)


def test_the_function_may_use_paths(package):
    def root(x):
        return brentq(package.residual, 0, 2, args=(x * len(str(pathlib.Path("a"))),))

    installed._large_packages.cache_clear()
    assert tinyad.grad(root)(2.0) == pytest.approx(-1 / 4)
