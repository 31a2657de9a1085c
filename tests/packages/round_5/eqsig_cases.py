"""eqsig (earthquake records)."""

import eqsig
import numpy as np

STEP = 0.02
TIME = STEP * np.arange(160)
NOISE = np.random.default_rng(6).normal(size=160)
PERIODS = np.array([0.3, 0.6, 1.1])


def record(x):
    shaking = x[0] * TIME * np.exp(-x[1] * TIME) * (np.sin(x[2] * TIME) + 0.3 * NOISE)
    return eqsig.AccSignal(shaking, STEP)


def response_spectrum(x):
    signal = record(x)
    signal.generate_response_spectrum(response_times=PERIODS, xi=x[3])
    return signal.s_a.sum()


def intensity_measures(x):
    signal = record(x)
    return eqsig.im.calc_arias_intensity(signal)[-1] + eqsig.im.calc_cav(signal)[-1] + signal.pgv


def filtered_displacement(x):
    signal = record(x)
    signal.remove_poly(2)
    signal.butter_pass((x[3], 12.0), filter_order=2)
    return np.sum(signal.displacement**2)


def smoothed_spectrum(x):
    signal = record(x)
    signal.smooth_fa_frequencies = 1 / PERIODS
    return signal.smooth_fa_spectrum.sum()


def time_and_frequency(x):
    return np.sum(np.abs(eqsig.stockwell.transform(record(x).values))[-12:, 20:60])


CASES = [
    (response_spectrum, (np.array([5.0, 1.4, 11.0, 0.05]),), None),
    (intensity_measures, (np.array([5.0, 1.4, 11.0]),), None),
    (filtered_displacement, (np.array([5.0, 1.4, 11.0, 0.8]),), None),
    (smoothed_spectrum, (np.array([5.0, 1.4, 11.0]),), None),
    (time_and_frequency, (np.array([5.0, 1.4, 11.0]),), None),
]
