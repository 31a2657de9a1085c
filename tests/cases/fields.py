"""Objectives from fluids, weather, imaging, astronomy, control, optics, kinetics, econometrics and linear algebra.

CASES has the form that it has in `programs`.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse

rng = np.random.default_rng(6)


def relax_pressure(p, source, h, sweeps):
    for _ in range(sweeps):
        old = p.copy()
        p[1:-1, 1:-1] = (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - h**2 * source) / 4
        p[:, -1], p[:, 0] = p[:, -2], p[:, 1]
        p[0], p[-1] = p[1], 0


def cavity_flow(lid, viscosity=0.1, dt=0.005, steps=6):
    """Kinetic energy in a lid-driven cavity, by projection."""
    n = len(lid)
    h = 1 / (n - 1)
    u, v, p = (np.zeros((n, n)) for _ in range(3))
    inner = np.s_[1:-1, 1:-1]

    def ddx(f):
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def ddy(f):
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def laplacian(f):
        return (f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * f[inner]) / h**2

    for _ in range(steps):
        u[-1] = lid
        du, dv = (viscosity * laplacian(f) - u[inner] * ddx(f) - v[inner] * ddy(f) for f in (u, v))
        u[inner] += dt * du
        v[inner] += dt * dv
        relax_pressure(p, (ddx(u) + ddy(v)) / dt, h, sweeps=5)
        u[inner] -= dt * ddx(p)
        v[inner] -= dt * ddy(p)
    return 0.5 * np.sum(u[inner] ** 2 + v[inner] ** 2)


VELOCITIES = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
WEIGHTS = np.array([4 / 9, *[1 / 9] * 4, *[1 / 36] * 4])
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def equilibrium(density, velocity):
    along = 3 * np.einsum("qd,dxy->qxy", VELOCITIES, velocity)
    return WEIGHTS[:, None, None] * density * (1 + along + along**2 / 2 - 1.5 * (velocity**2).sum(axis=0))


def lattice_boltzmann(inflow, solid, tau=0.8, steps=4):
    """Drag on an obstacle in a periodic D2Q9 channel."""
    velocity = np.zeros((2, *solid.shape))
    velocity[0] = inflow
    f = equilibrium(np.ones(solid.shape), velocity)
    drag = 0.0
    for _ in range(steps):
        density = f.sum(axis=0)
        velocity = np.tensordot(VELOCITIES.T, f, axes=1) / density
        bounced = f[OPPOSITE][:, solid]
        f += (equilibrium(density, velocity) - f) / tau
        f[:, solid] = bounced
        drag -= 2 * np.sum(VELOCITIES[:, 0] @ bounced)
        for q, (cx, cy) in enumerate(VELOCITIES):
            f[q] = np.roll(f[q], (cx, cy), axis=(0, 1))
    return drag


def saturation(temperature, pressure):
    celsius = temperature - 273.15
    vapour = 611.2 * np.exp(17.67 * celsius / (celsius + 243.5))
    return 0.622 * vapour / (pressure - 0.378 * vapour)


def moist_column(temperature, humidity, pressure, hours=5):
    """Rain from a cooling column, with condensation and convective adjustment."""
    temperature, humidity = temperature.copy(), humidity.copy()
    exner = (pressure / 1e5) ** 0.286
    mass = -np.gradient(pressure) / 9.81
    rain = []
    for hour in range(hours):
        temperature -= 0.4
        temperature[0] += 2 * max(math.sin(math.pi * hour / 6), 0)
        excess = np.clip(humidity - saturation(temperature, pressure), 0, None) / 3
        humidity -= excess
        temperature += 2500 * excess
        rain.append(np.dot(excess, mass))
        for _ in range(10):
            theta = temperature / exner
            unstable = np.flatnonzero(np.diff(theta) < -0.05)
            if unstable.size == 0:
                break
            pair = slice(unstable[0], unstable[0] + 2)
            temperature[pair] = np.average(theta[pair], weights=mass[pair]) * exner[pair]
    return sum(rain) + 0.01 * temperature[0]


def lorenz63(state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state.T
    return np.stack([sigma * (y - x), x * (rho - z) - y, x * y - beta * z], axis=-1)


def ensemble_filter(settings, members, observations, perturbations):
    """Negative log likelihood of an ensemble Kalman filter, in its inflation and its observation noise."""
    observe = np.eye(3)[:2]
    noise = settings["noise"] ** 2 * np.eye(2)
    total = 0
    for observed, perturbed in zip(observations, perturbations, strict=True):
        for _ in range(3):
            members = members + 0.01 * lorenz63(members + 0.005 * lorenz63(members))
        mean = members.mean(axis=0)
        members = mean + settings["inflation"] * (members - mean)
        covariance = np.cov(members, rowvar=False)
        spread = observe @ covariance @ observe.T + noise
        innovation = observed - observe @ mean
        total += innovation @ np.linalg.solve(spread, innovation) + np.linalg.slogdet(spread)[1]
        gain = covariance @ observe.T @ np.linalg.inv(spread)
        members = members + (observed + settings["noise"] * perturbed - members @ observe.T) @ gain.T
    return total / 2


def bilateral_filter(widths, noisy, clean, radius=2):
    """Peak signal-to-noise ratio after denoising."""
    in_space, in_value = widths
    padded = np.pad(noisy, radius, mode="reflect")
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    nearness = np.exp(-(dx**2 + dy**2) / (2 * in_space**2))
    smoothed = np.empty_like(noisy)
    for i, j in np.ndindex(noisy.shape):
        window = padded[i : i + 2 * radius + 1, j : j + 2 * radius + 1]
        weights = nearness * np.exp(-((window - noisy[i, j]) ** 2) / (2 * in_value**2))
        smoothed[i, j] = (weights * window).sum() / weights.sum()
    return -10 * np.log10(np.mean((smoothed - clean) ** 2))


SOBEL = np.outer([1, 2, 1], [-1, 0, 1])


def edges(image):
    rows, columns = image.shape
    across, down = np.zeros((2, rows - 2, columns - 2))
    for a in range(3):
        for b in range(3):
            shifted = image[a : rows - 2 + a, b : columns - 2 + b]
            across += SOBEL[a, b] * shifted
            down += SOBEL.T[a, b] * shifted
    return np.hypot(across, down)


def warped_edges(pose, moving, fixed):
    """Correlation of two images' edges, after one is turned and shifted with bilinear sampling."""
    angle, *shift = pose
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre = (np.array(moving.shape) - 1) / 2
    grid = np.indices(moving.shape).reshape(2, -1).T
    places = np.clip((grid - centre) @ rotation.T + centre + shift, 0, np.array(moving.shape) - 1.001)
    corner = np.floor(places).astype(int)
    (i, j), (s, t) = corner.T, (places - corner).T
    upper = (1 - t) * moving[i, j] + t * moving[i, j + 1]
    lower = (1 - t) * moving[i + 1, j] + t * moving[i + 1, j + 1]
    warped = ((1 - s) * upper + s * lower).reshape(moving.shape)
    return np.corrcoef(edges(warped).ravel(), edges(fixed).ravel())[0, 1]


@dataclass
class Body:
    mass: float
    position: np.ndarray
    velocity: np.ndarray

    def pull_from(self, other):
        offset = other.position - self.position
        return other.mass * offset / np.linalg.norm(offset) ** 3


def planets(masses, radii, dt=0.05, steps=15):
    """The star's wobble, and the closest approach of its first two planets."""
    bodies = [Body(1.0, np.zeros(3), np.zeros(3))]
    for mass, radius in zip(masses, radii, strict=True):
        bodies.append(Body(mass, np.array([radius, 0, 0.01]), np.array([0, radius**-0.5, 0])))
    closest, wobble = math.inf, []
    for _ in range(steps):
        for body in bodies:
            body.velocity += dt * sum(body.pull_from(other) for other in bodies if other is not body)
        for body in bodies:
            body.position += dt * body.velocity
        closest = min(closest, np.linalg.norm(bodies[1].position - bodies[2].position))
        wobble.append(bodies[0].velocity[0])
    return np.std(wobble) + closest


def regulator(weights, A, B, start, horizon=12):
    """The cost, under saturation, of the linear-quadratic regulator that the weights give."""
    Q, R = np.diag(np.exp(weights[:-1])), np.exp(weights[-1]) * np.eye(B.shape[1])
    P = Q
    for _ in range(200):
        gain = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
        P, previous = Q + A.T @ P @ (A - B @ gain), P
        if np.abs(P - previous).max() < 1e-12:
            break
    else:
        raise RuntimeError("the Riccati iteration did not converge")
    x, cost = start, 0.0
    for _ in range(horizon):
        u = np.clip(-gain @ x, -1, 1)
        x = A @ x + B @ u
        cost += x @ x + 0.1 * u @ u
    return cost


class Controller:
    def __init__(self, proportional, integral, derivative, limit=6.0):
        self.gains, self.limit = (proportional, integral, derivative), limit
        self.accumulated, self.last_error = 0.0, None

    def __call__(self, error, dt):
        rate = 0.0 if self.last_error is None else (error - self.last_error) / dt
        self.last_error = error
        wanted = sum(gain * term for gain, term in zip(self.gains, (error, self.accumulated, rate), strict=True))
        if abs(wanted) > self.limit:
            return math.copysign(self.limit, wanted)
        self.accumulated += error * dt
        return wanted


def pendulum_control(gains, target=0.5, dt=0.02, duration=1.0):
    """Time-weighted error of a PID controller with anti-windup."""
    controller = Controller(*gains)
    angle = speed = cost = 0.0
    for t in np.arange(0, duration, dt):
        torque = controller(target - angle, dt)
        speed += dt * (torque - 9.81 * math.sin(angle) - 0.3 * speed)
        angle = (angle + dt * speed + math.pi) % math.tau - math.pi
        cost += dt * (t * abs(target - angle) + 1e-3 * torque**2)
    return cost


def coating(thicknesses, indices, wavelengths, substrate=1.52):
    """Mean reflectance of a stack of absorbing films, by transfer matrices."""
    reflectance = []
    for wavelength in wavelengths:
        transfer = np.eye(2, dtype=complex)
        for thickness, index in zip(thicknesses, indices, strict=True):
            phase = 2 * np.pi * index * thickness / wavelength
            cosine, sine = np.cos(phase), np.sin(phase)
            transfer = transfer @ np.array([[cosine, 1j * sine / index], [1j * index * sine, cosine]])
        electric, magnetic = transfer @ [1, substrate]
        reflectance.append(abs((electric - magnetic) / (electric + magnetic)) ** 2)
    return np.mean(reflectance)


def hologram(phase, target, distances=(3.0, 5.0), wavelength=0.5):
    """Distance from a target image, after propagation by the angular spectrum."""
    fy, fx = np.meshgrid(*(np.fft.fftfreq(n) for n in phase.shape), indexing="ij")
    axial = 2 * np.pi * np.sqrt(np.maximum(wavelength**-2 - fx**2 - fy**2, 0))
    aperture = np.fft.fftshift(np.hypot(fx, fy) < 0.45)
    field = np.exp(1j * phase)
    for distance in distances:
        field = np.fft.ifft2(np.fft.fft2(aperture * field) * np.exp(1j * distance * axial))
    intensity = (field * field.conj()).real
    return np.linalg.norm(intensity / intensity.sum() - target / target.sum())


REACTIONS = {
    "binding": ({"A": 1, "B": 1}, {"C": 1}),
    "release": ({"C": 1}, {"A": 1, "B": 1}),
    "pairing": ({"C": 2}, {"D": 1}),
}


def reactor(barriers, temperature=330.0, dt=0.05, steps=20):
    """Yield of a self-heating batch reactor with mass-action kinetics."""
    amounts = {"A": 1.0, "B": 0.8, "C": 0.0, "D": 0.0}
    for _ in range(steps):
        change = dict.fromkeys(amounts, 0.0)
        for name, (reactants, products) in REACTIONS.items():
            rate = 1e3 * math.exp(-1e3 * barriers[name] / (8.314 * temperature))
            rate *= math.prod(amounts[species] ** order for species, order in reactants.items())
            for species, count in reactants.items():
                change[species] -= count * rate
            for species, count in products.items():
                change[species] += count * rate
        amounts = {species: max(amount + dt * change[species], 0.0) for species, amount in amounts.items()}
        temperature += dt * (40 * change["D"] - 0.1 * (temperature - 300))
    return amounts["D"] / sum(amounts.values())


def switching_garch(parameters, returns):
    """Negative log likelihood of two GARCH regimes with Student's t errors, by Hamilton's filter."""
    floor, shock, memory = np.exp(parameters[:2]), parameters[2:4], parameters[4:6]
    stay = 1 / (1 + np.exp(-parameters[6:8]))
    freedom = parameters[8]
    if np.any(shock + memory >= 1):
        return 1e10
    transition = np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    belief = np.array([1 - stay[1], 1 - stay[0]]) / (2 - stay.sum())
    variance = np.full(2, returns.var())
    constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * (freedom - 2)) / 2
    total = 0.0
    for r in returns - returns.mean():
        density = np.exp(constant) / np.sqrt(variance) * (1 + r**2 / variance / (freedom - 2)) ** (-(freedom + 1) / 2)
        joint = (belief @ transition) * density
        total -= np.log(joint.sum())
        belief = joint / joint.sum()
        variance = floor + shock * r**2 + memory * variance
    return total


def pivoted_elimination(matrix, right):
    """Solves by Gaussian elimination with row exchanges, and adds the determinant."""
    n = len(matrix)
    work = np.column_stack([matrix, right])
    sign = 1
    for k in range(n):
        pivot = k + np.argmax(np.abs(work[k:, k]))
        if work[pivot, k] == 0:
            raise np.linalg.LinAlgError(f"singular at column {k}")
        if pivot != k:
            work[[k, pivot]] = work[[pivot, k]]
            sign = -sign
        work[k + 1 :, k:] -= np.outer(work[k + 1 :, k] / work[k, k], work[k, k:])
    x = np.zeros(n)
    for k in reversed(range(n)):
        x[k] = (work[k, -1] - work[k, k + 1 : n] @ x[k + 1 :]) / work[k, k]
    return x @ x + sign * np.prod(np.diagonal(work))


def conjugate_gradients(absorption, stiffness, load):
    """Compliance of a sparse system, solved with Jacobi preconditioning and a product written out."""

    def apply(x):
        y = absorption * x
        for row in range(stiffness.shape[0]):
            entries = slice(stiffness.indptr[row], stiffness.indptr[row + 1])
            y[row] += stiffness.data[entries] @ x[stiffness.indices[entries]]
        return y

    scale = 1 / (stiffness.diagonal() + absorption)
    x, residual = np.zeros_like(load), load.copy()
    direction = scale * residual
    size = residual @ direction
    while size > 1e-26:
        image = apply(direction)
        step = size / (direction @ image)
        x += step * direction
        residual -= step * image
        size, previous = residual @ (scale * residual), size
        direction = scale * residual + size / previous * direction
    return load @ x


OBSTACLE = np.hypot(*np.ogrid[-3:4, -2:4]) < 1.2
LEVELS = np.linspace(1e5, 5e4, 8)
SOUNDING = 300 - 5.7 * np.arange(8) + rng.normal(0, 0.8, 8)
PICTURE = np.outer(np.sin(np.arange(8) / 2), np.cos(np.arange(7) / 3))
GRAIN = rng.normal(0, 0.1, PICTURE.shape)
CHAIN = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(7, 7), format="csr")
FILTER_DATA = rng.normal(3, 1, (6, 3)), rng.normal(4, 1, (4, 2)), rng.normal(size=(4, 6, 2))
PLANT = np.array([[1, 0.3, 0], [0, 0.9, 0.3], [0.1, 0, 0.7]]), np.array([[0.0], [0.2], [1.0]])

CASES = [
    (cavity_flow, (rng.uniform(0.5, 1, 7),), None),
    (lattice_boltzmann, (rng.uniform(0.05, 0.1, 6), OBSTACLE), None),
    (moist_column, (SOUNDING, 0.98 * saturation(SOUNDING, LEVELS), LEVELS), None),
    (ensemble_filter, ({"inflation": 1.1, "noise": 0.7}, *FILTER_DATA), None),
    (bilateral_filter, ((1.3, 0.25), PICTURE + GRAIN, PICTURE), None),
    (warped_edges, (np.array([0.13, 0.31, -0.22]), PICTURE + GRAIN, PICTURE), None),
    (planets, (np.array([0.01, 0.03]), (1.0, 1.6)), None),
    (regulator, (np.array([0.1, -0.3, 0.2, -0.5]), *PLANT, np.array([1.0, -0.5, 2.0])), None),
    (pendulum_control, (np.array([14.0, 9.0, 2.5]),), None),
    (coating, (np.array([0.1, 0.13, 0.08]), np.array([1.38, 2.1 - 0.02j, 1.6]), np.linspace(0.4, 0.7, 6)), None),
    (hologram, (rng.uniform(0, 3, (6, 5)), rng.uniform(size=(6, 5))), None),
    (reactor, ({"binding": 16.0, "release": 21.0, "pairing": 18.0},), None),
    (switching_garch, (np.array([-2, -0.5, 0.1, 0.2, 0.8, 0.6, 2, 1.5, 6]), rng.standard_t(5, 30)), None),
    (pivoted_elimination, (rng.normal(size=(5, 5)), rng.normal(size=5)), None),
    (conjugate_gradients, (rng.uniform(0.5, 1.5, 7), CHAIN, rng.normal(size=7)), None),
]
