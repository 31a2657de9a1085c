"""IKPy (kinematic chains)."""

import numpy as np
from ikpy.chain import Chain
from ikpy.link import DHLink, OriginLink, URDFLink
from ikpy.utils import geometry


def arm(upper, lower, is_symbolic):
    offsets, axes = [[0, 0, 0.3], [0, 0, 0.1], [upper, 0, 0]], [[0, 0, 1], [0, 1, 0], [0, 1, 0]]
    joints = [
        URDFLink("joint", offset, [0, 0, 0], rotation=axis, bounds=(-3, 3), use_symbolic_matrix=is_symbolic)
        for offset, axis in zip(offsets, axes, strict=True)
    ]
    tip = URDFLink("tip", [lower, 0, 0], [0, 0, 0], joint_type="fixed", use_symbolic_matrix=is_symbolic)
    return Chain([OriginLink(), *joints, tip], active_links_mask=[False, True, True, True, False])


ARM = arm(0.5, 0.4, is_symbolic=True)


def reach_error(x):
    frames = ARM.forward_kinematics([0, *x, 0], full_kinematics=True)
    return np.linalg.norm(frames[-1][:3, 3] - [0.4, 0.2, 0.6]) + frames[3][2, 3]


def link_lengths(x):
    chain = arm(x[0], x[1], is_symbolic=False)
    return sum(chain.forward_kinematics([0, 0.2, angle, 1.0, 0])[2, 3] ** 2 for angle in np.linspace(-1, 1, 5))


def joint_angles(x):
    return np.sum(ARM.inverse_kinematics(x, initial_position=[0, 0.3, -0.8, 1.2, 0]) ** 2)


def calibration(x):
    links = [DHLink("shoulder", d=x[0], a=x[1], alpha=x[2]), DHLink("elbow", d=0.0, a=x[3], alpha=0.1)]
    return np.sum(np.asarray(Chain(links).forward_kinematics([0.4, -0.7]))[:3, 3] ** 2)


def tool_frame(x):
    frame = geometry.to_transformation_matrix(x[:3], geometry.rpy_matrix(*x[3:]))
    position, rotation = geometry.from_transformation_matrix(ARM.forward_kinematics([0, 0.1, 0.2, 0.3, 0]) @ frame)
    return position @ position + np.trace(rotation @ geometry.axis_rotation_matrix([0.6, 0, 0.8], x[3]))


CASES = [
    (reach_error, (np.array([0.3, -0.5, 0.9]),), None),
    (link_lengths, (np.array([0.5, 0.4]),), None),
    (joint_angles, (np.array([0.5, 0.2, 0.6]),), None),
    (calibration, (np.array([0.3, 0.5, 1.2, 0.4]),), None),
    (tool_frame, (np.array([0.1, 0.0, 0.05, 0.2, -0.3, 0.4]),), None),
]
