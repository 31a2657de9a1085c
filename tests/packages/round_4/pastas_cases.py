"""Pastas (time series of groundwater heads)."""

import numpy as np
import pandas as pd
import pastas as ps

ps.set_log_level("ERROR")
DAYS = pd.date_range("2019-01-01", periods=500)
RAIN = pd.Series(np.random.default_rng(0).exponential(2.0, 500), DAYS, name="rain")
EVAPORATION = pd.Series(1.6 - 1.4 * np.cos(np.arange(500) / 58), DAYS, name="evaporation")
HEADS = (10 + 0.4 * (RAIN - EVAPORATION).ewm(span=40).mean()).rename("head").iloc[200::7]


def aquifer(recharge):
    model = ps.Model(HEADS)
    ps.RechargeModel(model, RAIN, EVAPORATION, ps.Gamma(), name="recharge", recharge=recharge)
    return model


LINEAR, ROOT_ZONE = aquifer(ps.rch.Linear()), aquifer(ps.rch.FlexModel())
ps.ArNoiseModel(LINEAR)


def head_misfit(x):
    return (LINEAR.residuals(x) ** 2).sum()


def noise_likelihood(x):
    return np.log((LINEAR.noise(x) ** 2).mean())


def root_zone_heads(x):
    parameters = ROOT_ZONE.parameters["initial"].to_numpy(copy=True)
    parameters[:4] = x
    return ROOT_ZONE.simulate(parameters).resample("MS").mean().std()


def well_response(x):
    return np.sum(ps.Hantush().block(x, dt=1.0, maxtmax=60) ** 2) + ps.Polder().step(x, maxtmax=60)[10]


def goodness_of_fit(x):
    simulated = LINEAR.simulate(x)
    return ps.stats.nse(HEADS, simulated) + ps.stats.kge(HEADS, simulated) + ps.stats.rmse(HEADS, simulated)


CASES = [
    (head_misfit, (np.array([0.5, 1.3, 20.0, -0.9, 10.0, 14.0]),), None),
    (noise_likelihood, (np.array([0.5, 1.3, 20.0, -0.9, 10.0, 14.0]),), None),
    (root_zone_heads, (np.array([0.5, 1.3, 20.0, 200.0]),), None),
    (well_response, (np.array([2.0, 30.0, 0.4]),), None),
    (goodness_of_fit, (np.array([0.5, 1.3, 20.0, -0.9, 10.0, 14.0]),), None),
]
