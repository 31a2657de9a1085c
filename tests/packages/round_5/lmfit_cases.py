"""LMFIT (curve fitting)."""

import lmfit
import numpy as np
from lmfit.models import ExponentialModel, GaussianModel, LinearModel, SkewedVoigtModel, StepModel
from scipy.optimize import fsolve

from tests.cases.oracle import finite_differences

ENERGY = np.linspace(0.2, 6, 14)
NOISE = np.random.default_rng(2).normal(size=14)
COUNTS = 3 * np.exp(-((ENERGY - 2.8) ** 2) / 1.5) + 0.1 * ENERGY + 0.05 * NOISE
DECAY = 4 * np.exp(-ENERGY / 1.7) + 0.03 * NOISE
TIGHT = {"xtol": 1e-14, "ftol": 1e-14}


def spectrum_misfit(x):
    model = SkewedVoigtModel(prefix="peak_") + LinearModel()
    values = model.make_params(peak_amplitude=x[0], peak_center=x[1], peak_sigma=x[2], peak_skew=x[3], slope=0.1)
    return np.sum((model.eval(values, x=ENERGY) - COUNTS) ** 2)


def tied_parameters(x):
    values = lmfit.Parameters()
    values.add("rise", x[0], min=0)
    values.add("edge", x[1])
    values.add("sigma", expr="sqrt(rise) / 2 + 0.1 * edge")
    values.add("center", expr="edge + log(1 + sigma)")
    values.add("amplitude", 2.0, vary=False)
    return np.sum(StepModel(form="erf").eval(values, x=ENERGY) * COUNTS)


def fitted_lifetime(signal):
    fit = ExponentialModel().fit(signal, x=ENERGY, amplitude=3.0, decay=1.0, fit_kws=TIGHT)
    return fit.params["decay"].value


def fitted_width(x):
    model = GaussianModel()
    corrected = COUNTS - x[0] - x[1] * ENERGY
    options = TIGHT | {"gtol": 1e-14, "jac": "3-point"}
    fit = model.fit(corrected, model.guess(corrected, x=ENERGY), x=ENERGY, method="least_squares", fit_kws=options)
    return fit.params["fwhm"].value


def information_criterion(x):
    def residual(values):
        return (values["height"] * np.exp(-((ENERGY / values["life"]) ** x[0])) - DECAY) / (1 + x[1] * ENERGY)

    return lmfit.minimize(residual, lmfit.create_params(height=3.0, life={"value": 1.0, "min": 0.1}), **TIGHT).aic


def exact_fit(curve, start, signal):
    """LMFIT's fits stop too early to take differences of, so this solves the same problem's normal equations."""

    def slopes(p):
        return [np.sum((curve(*(p + 1e-30j * step)) - signal) ** 2).imag / 1e-30 for step in np.eye(len(p))]

    return fsolve(slopes, start, xtol=1e-13)


def exact_lifetime(signal):
    return exact_fit(lambda height, life: height * np.exp(-ENERGY / life), [4.0, 1.7], signal)[1]


def exact_width(x):
    def peak(height, center, sigma):
        return height * np.exp(-(((ENERGY - center) / sigma) ** 2) / 2)

    return 2.35482 * exact_fit(peak, [2.9, 2.8, 0.8], COUNTS - x[0] - x[1] * ENERGY)[2]


BASELINE = np.array([0.2, 0.1])
CASES = [
    (spectrum_misfit, (np.array([6.0, 2.6, 0.5, 0.3]),), None),
    (tied_parameters, (np.array([1.3, 2.0]),), None),
    (fitted_lifetime, (DECAY.copy(),), finite_differences(exact_lifetime, (DECAY,))),
    (fitted_width, (BASELINE,), finite_differences(exact_width, (BASELINE,))),
    (information_criterion, (np.array([1.1, 0.2]),), None),
]
