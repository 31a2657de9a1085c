"""What pandas computes in native kernels. `s` is a column with gaps, and `df` has that and a whole one."""

import numpy as np
import pytest

import tinyad
from tests.cases import oracle

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("recorded")
POINT = np.random.default_rng(0).uniform(0.5, 2, 12)
GAPS = np.where(np.arange(12) % 5 == 3, np.nan, 1.0)
DAYS, KEYS = pd.date_range("2020-01-01", periods=12, freq="9D"), list("abacbbacabca")

QUICK = [
    "s.rolling(4, min_periods=2, center=True).std()",
    "s.ewm(alpha=x[0] / 3, adjust=False).mean()",
    "df.groupby(KEYS).mean()",
    "df.groupby(KEYS).agg(lambda group: group.sum() ** 2)",
    "s.array.copy()",
]
OTHERS = [
    *(f"s.rolling(7, min_periods=5).{call}" for call in ["sum()", "mean()", "min()", "median()", "skew()", "kurt()"]),
    *(f"s.rolling('30D', min_periods=2).{call}" for call in ["max()", "quantile(0.3)", "cov(df.b)", "rank()*s"]),
    "s.rolling(5, min_periods=3).corr(df.b)",
    "s.expanding(2).var()",
    "df.rolling(2, step=2).sum()",
    "df.b.rolling(3).apply(lambda window: window[0] * window[-1], raw=True)",
    "df.b.rolling(3).apply(lambda window: window.iloc[0] * window.max())",
    "s.rolling(3, 2, win_type='triang', center=True).sum()",
    "s.rolling(4, 2, win_type='exponential').mean(center=0, tau=2, sym=False)",
    *(f"s.ewm(span=3).{call}" for call in ["mean()", "sum()", "var()", "cov(df.b)"]),
    "s.ewm(com=2, ignore_na=True, adjust=False).var(bias=True)",
    "s.ewm(halflife='20D', times=DAYS).mean()",
    "df.groupby(KEYS).ewm(span=2).mean()",
    *(
        f"df.groupby(KEYS).{name}()"
        for name in ["sum", "prod", "min", "max", "median", "first", "last", "std", "sem", "skew"]
    ),
    *(f"df.groupby(KEYS).{name}()" for name in ["cumsum", "cumprod", "cummin", "cummax"]),
    "df.groupby(KEYS).var(ddof=0)",
    "df.groupby(KEYS).quantile([0.3, 0.6])",
    "df.groupby([None, *KEYS[1:]]).quantile(0.3)",
    "df.groupby([None, *KEYS[1:]]).transform('mean')",
    "s.astype('Float64').groupby(KEYS).mean().astype(float)",
    "s.resample('MS').ohlc()",
    "s.resample('3D').sum()",
    *(f"df.{call}" for call in ["corr()", "cov()", "skew()", "kurt()", "ffill(limit=1)", "bfill()", "describe()"]),
    "s.skew()",
    "s.ffill()",
    "s.map(np.sqrt, na_action='ignore')",
    "df.map(lambda number: np.array(number**2))",
    "pd.Series(range(3)).map(lambda k: x[k])",
    "pd.to_numeric(s.astype(object))",
    "df.assign(k=KEYS, j=range(12)).pivot(index='j', columns='k', values='b')",
    "pd.array(list(x))",
    "s.astype('Float64').fillna(x[0]).astype(float)",
    "(s.fillna(x[0], inplace=True), s)[1]",
    "pd.DataFrame({'a': {1: x[0], 2: 1.0}, 'b': {2: x[1]}})",
    "pd.merge(df, df, on='b', how='outer')[['a_x', 'a_y']]",
    "s.array.repeat(2).delete(1)",
    "type(s.array)._concat_same_type([pd.Series(GAPS).array, s.array])",
]


@pytest.mark.parametrize("text", [*QUICK, *(pytest.param(text, marks=pytest.mark.thorough) for text in OTHERS)])
def test_it_agrees_with_differences(text):
    compute = eval(f"lambda x, s, df: {text}")

    def f(x):
        s = pd.Series(x * GAPS, DAYS)
        found = np.asarray(compute(x, s, pd.DataFrame({"a": s, "b": x[::-1] ** 2})), float).ravel()
        return np.nansum(np.sin(found + np.arange(len(found))))

    oracle.check(f, (POINT,), None)


@pytest.mark.thorough
def test_the_second_derivative_of_a_moving_mean():
    hessian = tinyad.hessian(lambda x: (pd.Series(x).rolling(2).mean() ** 2).sum())(np.arange(3.0))
    np.testing.assert_allclose(hessian, np.array([[1, 1, 0], [1, 2, 1], [0, 1, 1]]) / 2)


@pytest.mark.thorough
def test_of_very_long_windows_only_sums_and_means_have_derivatives():
    ramp = np.arange(8000.0)
    np.testing.assert_allclose(tinyad.grad(lambda x: pd.Series(x).expanding().sum().sum())(ramp), ramp[::-1] + 1)
    np.testing.assert_allclose(tinyad.grad(lambda x: pd.Series(x).expanding().mean().iloc[-1])(ramp), 1 / 8000)
    with pytest.raises(tinyad.UnsupportedError, match="only a sum or a mean"):
        tinyad.grad(lambda x: pd.Series(x).expanding().var().iloc[-1])(ramp)


@pytest.mark.thorough
def test_a_view_that_cython_returns_of_its_own_array_has_no_derivative():
    with pytest.raises(tinyad.UnsupportedError, match="var"):
        tinyad.grad(lambda x: pd.Series(x).rolling(3, win_type="triang").var().sum())(POINT)


def test_reductions_do_without_an_accelerator(monkeypatch):
    monkeypatch.setattr(pd.core.nanops, "_USE_BOTTLENECK", True)  # which raises below, unless it is installed
    slopes = tinyad.grad(lambda x: pd.Series(x).var())(POINT)
    np.testing.assert_allclose(slopes, 2 * (POINT - POINT.mean()) / (len(POINT) - 1))
