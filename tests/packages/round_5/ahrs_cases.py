"""AHRS (attitude estimation from inertial sensors)."""

import numpy as np
from ahrs import DCM, Quaternion
from ahrs.filters import EKF, Davenport, Madgwick
from ahrs.utils import WGS

NOISE = np.random.default_rng(1).normal(size=(3, 25, 3))
GYRO = np.array([0.2, -0.1, 0.3]) + 0.02 * NOISE[0]
ACCELERATION = np.array([0.8, -1.1, 9.7]) + 0.1 * NOISE[1]
FIELD = np.array([19.0, 4.0, 44.0]) + 0.5 * NOISE[2]


def gyro_bias(x):
    attitudes = Madgwick(gyr=GYRO - x[:3], acc=ACCELERATION, mag=FIELD, gain=x[3], frequency=50.0).Q
    return np.sum(Quaternion(attitudes[-1]).to_angles() ** 2)


def filter_noises(x):
    attitudes = EKF(gyr=GYRO, acc=ACCELERATION, noises=list(x), frequency=10.0).Q
    return attitudes[-1, 1]


def hard_iron_offset(x):
    attitude = Davenport(acc=ACCELERATION[0], mag=FIELD[0] - x, magnetic_dip=64.0).Q
    return Quaternion(attitude).to_DCM()[0, 1]


def sensor_mounting(x):
    mounting = DCM(x=x[0], y=x[1], z=x[2])
    turn = Quaternion(dcm=mounting).product(Quaternion(rpy=np.array([0.1, 0.2, -0.3])))
    return Quaternion(turn).rotate(np.array([1.0, 2.0, 3.0]))[0] + mounting.to_axisangle()[1]


def normal_gravity(x):
    earth = WGS(f=1 / x[2])
    return earth.normal_gravity(x[0], 1000 * x[1])


CASES = [
    (gyro_bias, (np.array([0.01, -0.02, 0.015, 0.05]),), None),
    (filter_noises, (np.array([0.09, 0.05, 0.64]),), None),
    (hard_iron_offset, (np.array([1.0, -2.0, 0.5]),), None),
    (sensor_mounting, (np.array([0.3, -0.4, 0.5]),), None),
    (normal_gravity, (np.array([48.0, 1.2, 298.257]),), None),
]
