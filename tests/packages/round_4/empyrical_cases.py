"""empyrical (risk and performance of portfolios)."""

import empyrical
import numpy as np
import pandas as pd

DAYS = pd.bdate_range("2021-01-04", periods=130)
ASSETS = pd.DataFrame(np.random.default_rng(2).normal(6e-4, 0.01, (130, 3)), DAYS, ["bonds", "stocks", "gold"])
MARKET = ASSETS.mean(axis=1) + np.random.default_rng(3).normal(0, 0.002, 130)
WEIGHTS = np.array([0.5, 0.3, 0.2])


def risk_adjusted_return(x):
    returns = ASSETS @ x
    return empyrical.sharpe_ratio(returns) + empyrical.sortino_ratio(returns) + empyrical.omega_ratio(returns)


def drawdown(x):
    returns = (ASSETS * x).sum(axis=1)
    return empyrical.calmar_ratio(returns) + empyrical.max_drawdown(returns) + empyrical.cum_returns(returns).iloc[-1]


def tail_risk(x):
    returns = ASSETS.to_numpy() @ x
    losses = empyrical.value_at_risk(returns) + empyrical.conditional_value_at_risk(returns)
    return 100 * losses + empyrical.tail_ratio(returns) + empyrical.stability_of_timeseries(returns)


def market_exposure(x):
    alpha, beta = empyrical.alpha_beta(ASSETS @ x, MARKET)
    return alpha + beta + empyrical.up_capture(ASSETS @ x, MARKET)


def steadiness(x):
    returns = ASSETS @ x
    return empyrical.roll_sharpe_ratio(returns, 40).std() + empyrical.aggregate_returns(returns, "monthly").min()


CASES = [
    (risk_adjusted_return, (WEIGHTS,), None),
    (drawdown, (WEIGHTS,), None),
    (tail_risk, (WEIGHTS,), None),
    (market_exposure, (WEIGHTS,), None),
    (steadiness, (WEIGHTS,), None),
]
LIMITS = dict.fromkeys([risk_adjusted_return, drawdown, market_exposure, steadiness], "refused")  # through Bottleneck
