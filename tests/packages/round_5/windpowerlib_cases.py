"""windpowerlib (the yield of wind turbines)."""

import numpy as np
import pandas as pd
from windpowerlib import ModelChain, TurbineClusterModelChain, WindFarm, WindTurbine, power_curves, wind_speed

HOURS = pd.date_range("2020-03-01", periods=8, freq="h")
WIND = np.random.default_rng(5).uniform(3.5, 8, 8)
SPEEDS = np.arange(0.0, 26.0, 2.0)
POWER = 3e6 / (1 + np.exp(8.5 - SPEEDS)) * (SPEEDS > 0)


def weather(wind=WIND, roughness=0.15):
    columns = {
        ("wind_speed", 10): wind,
        ("temperature", 2): 280 + WIND,
        ("pressure", 0): 101000 - 50 * WIND,
        ("roughness_length", 0): roughness,
    }
    return pd.DataFrame(columns, index=HOURS)


def turbine(height, power=POWER):
    return WindTurbine(hub_height=height, nominal_power=3e6, power_curve={"wind_speed": SPEEDS, "value": power})


def hub_height(x):
    chain = ModelChain(turbine(x[0]), density_correction=True).run_model(weather(roughness=x[1]))
    return chain.power_output.sum() / 1e6


def rotor_size(x):
    curve = {"wind_speed": SPEEDS, "value": 0.45 * np.exp(-(((SPEEDS - 9) / 7) ** 2))}
    rotor = WindTurbine(hub_height=110, rotor_diameter=x[0], power_coefficient_curve=curve)
    options = {"power_output_model": "power_coefficient_curve", "density_model": "ideal_gas"}
    chain = ModelChain(rotor, wind_speed_model="hellman", hellman_exp=x[1], **options)
    return chain.run_model(weather()).power_output.mean() / 1e6


def turbulent_power_curve(x):
    smoothed = power_curves.smooth_power_curve(pd.Series(SPEEDS), pd.Series(x[1] * POWER), turbulence_intensity=x[0])
    return smoothed["value"].iloc[2:8].sum() / 1e6


def farm_yield(wind):
    fleet = pd.DataFrame({"wind_turbine": [turbine(100), turbine(120, 1.2 * POWER)], "number_of_turbines": [4, 3]})
    chain = TurbineClusterModelChain(WindFarm(fleet, efficiency=0.9), wake_losses_model="wind_farm_efficiency")
    return chain.run_model(weather(wind)).power_output.sum() / 1e6


def forest_shear(x):
    speeds = wind_speed.logarithmic_profile(pd.Series(WIND, HOURS), 30.0, x[0], x[1], obstacle_height=x[2])
    return (speeds**3).mean()


CASES = [
    (hub_height, (np.array([105.0, 0.15]),), None),
    (rotor_size, (np.array([112.0, 0.18]),), None),
    (turbulent_power_curve, (np.array([0.13, 1.1]),), None),
    (farm_yield, (WIND.copy(),), None),
    (forest_shear, (np.array([120.0, 0.8, 14.0]),), None),
]
