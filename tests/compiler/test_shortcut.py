"""Steps that leave the network out, while no lane needs it."""

import casadi as ca
import numpy as np
import pytest

from vglgen.compiler import lowering
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.scan import Scan
from vglgen.policy.network import Network

NETWORK = Network(1, (16, 16), 1)


def fading(share):
    """A state that decays into the regulator's region, and that kicks drive out of it again."""
    scan = Scan()
    x = scan.carry(scan.row("start"))
    following = 0.5 * x + 0.1 * share(x) * NETWORK(scan, x) + scan.stream("kick")
    scan.advance(x, following)
    scan.record("path", x)
    costate = scan.carry(0, backward=True)
    total = costate * following + ca.sin(following)
    scan.advance(costate, scan.gradient(total, x, learn=NETWORK.layers))
    scan.result("slope", costate)
    return scan


@pytest.mark.parametrize(
    ("share", "found"),
    [
        (lambda x: 1 - 1 / (1 + ca.fmax(x**2 - 0.1, 0) ** 2), True),
        (lambda x: ca.fmax(x**2 - 0.1, 0), True),
        (lambda x: 0.05 + ca.fmax(x**2 - 0.1, 0), False),
    ],
)
def test_a_shortcut_changes_no_result(monkeypatch, share, found):
    rng, scan = np.random.default_rng(0), fading(share)
    assert ("int whole;" in lowering.lower(scan, FORMATS["double"])["kernel.h"]) == found
    kicks = np.zeros((45, 1, 21))
    kicks[[7, 12, 23, 43], 0, [3, 20, 9, 0]] = 1.5
    given = {"start": rng.normal(size=(1, 21)), "kick": kicks}
    weights = NETWORK.initial_weights(rng, 1.0)
    quick = Kernel(scan, "double")(21, 45, weights, **given)
    assert 0.3 < (quick["path"] ** 2 < 0.1).all(axis=2).mean() < 0.9
    monkeypatch.setattr(lowering, "find_shortcut", lambda *_: None)
    for name, expected in Kernel(scan, "double")(21, 45, weights, **given).items():
        np.testing.assert_allclose(quick[name], expected, rtol=1e-11, atol=1e-13)
