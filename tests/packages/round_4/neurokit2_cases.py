"""NeuroKit2 (physiological signals)."""

import neurokit2 as nk
import numpy as np

TIMES = np.arange(600) / 100
NOISE = np.random.default_rng(0).normal(0, 0.1, 600)
ECG = nk.ecg_simulate(duration=6, sampling_rate=100, method="simple", random_state=1)
BEATS = np.random.default_rng(1).normal(0, 1, 40)


def rhythm(x):
    return x[0] * np.sin(2 * np.pi * x[1] * TIMES) + x[2] * TIMES**2 + NOISE


def cleaned_heartbeat(x):
    cleaned = nk.ecg_clean(ECG + rhythm(x), sampling_rate=100)
    return np.mean((nk.signal_smooth(cleaned, size=5) - ECG) ** 2)


def band_power(x):
    signal = nk.signal_detrend(rhythm(x), order=1)
    return np.log(nk.signal_power(signal, [(1, 4), (4, 12)], sampling_rate=100).to_numpy()).sum()


def heart_rate_variability(x):
    intervals = x[0] + x[1] * BEATS + x[2] * np.sin(np.arange(40) / 1.5)
    indices = nk.hrv_time({"RRI": intervals, "RRI_Time": np.cumsum(intervals) / 1000})
    return indices[["HRV_RMSSD", "HRV_SDNN", "HRV_MadNN", "HRV_IQRNN"]].iloc[0].sum()


def signal_complexity(x):
    signal = rhythm(x)
    return nk.complexity_hjorth(signal)[0] + nk.fractal_katz(signal)[0] + nk.fractal_dfa(signal, scale=[8, 16, 32])[0]


def skin_conductance(x):
    parts = nk.eda_phasic(nk.standardize(rhythm(x)), sampling_rate=100)
    return parts["EDA_Phasic"].abs().mean() + nk.signal_resample(parts["EDA_Tonic"], desired_length=50)[20]


CASES = [
    (cleaned_heartbeat, (np.array([0.3, 0.8, 0.02]),), None),
    (band_power, (np.array([1.0, 3.1, 0.05]),), None),
    (heart_rate_variability, (np.array([820.0, 25.0, 40.0]),), None),
    (signal_complexity, (np.array([1.0, 3.1, 0.05]),), None),
    (skin_conductance, (np.array([1.0, 0.4, 0.05]),), None),
]
