"""OUTSIDE_REGION, for an angle that is periodic."""

import casadi as ca
import numpy as np
import pytest

import vglgen


@pytest.fixture(scope="module")
def balancer(tmp_path_factory):
    model = vglgen.Model("balancer", dt=0.05, horizon=60)
    angle = model.state("angle", start=(-0.2, 0.2), period=2 * np.pi)
    spin, torque = model.state("spin", start=(-0.3, 0.3)), model.control("torque", bounds=(-5, 5))
    model.derivative([angle, spin], [spin, 9.81 * ca.sin(angle) + torque])
    model.cost(2 * (1 - ca.cos(angle)) + 0.1 * spin**2 + 0.01 * torque**2)
    return vglgen.Controller(vglgen.train(model, tmp_path_factory.mktemp("balancer")).file)


@pytest.mark.parametrize("turns", [0, 1, -3])
def test_a_fallen_pendulum_is_flagged_and_an_upright_one_is_not(balancer, turns):
    def flags(*angles):
        balancer([[angle + 2 * np.pi * turns, 0] for angle in angles])
        return balancer.flags.tolist()

    assert flags(-0.2, 0, 0.2) == [0] * 3
    assert flags(-1.5, 1.5, np.pi) == [balancer.OUTSIDE_REGION] * 3
