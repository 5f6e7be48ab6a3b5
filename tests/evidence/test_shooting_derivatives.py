"""The derivatives that IPOPT is given, against CasADi's own of the same problem."""

import casadi as ca
import numpy as np
import pytest

from benchmarks.speed.chains import write_chain
from vglgen.analysis.scales import survey
from vglgen.loop.system import System
from vglgen.model.loading import load_problem
from vglgen.optimum import derivatives, shooting


@pytest.mark.parametrize("name", ["lander", "cstr", "chain"])
def test_they_are_casadis(monkeypatch, models, tmp_path, name):
    """The lander stops, the reactor is constrained, and the chain's Hessian is a difference."""
    given = []
    monkeypatch.setattr(shooting, "ipopt", lambda *args, **_: given.extend(args))
    monkeypatch.setattr(derivatives, "_MOST_NUMBERS", 1000)
    sizes = {"states": 24, "controls": 2, "horizon": 9, "operations": 300}
    path = write_chain(tmp_path, **sizes) if name == "chain" else models / f"{name}.py"
    system = System(load_problem(path))
    solver = shooting.OptimalControl(system, survey(system))
    assert (solver._derivatives._stage._curvature is None) == (name == "chain")
    (nlp, own), rng = given, np.random.default_rng(0)
    x, p, f, g = (nlp[key] for key in "xpfg")
    point = rng.uniform(0.1, 0.4, x.numel()), rng.uniform(0.1, 0.4, p.numel())
    prices = rng.normal(size=g.numel())
    hessian = ca.triu(ca.hessian(0.7 * f + ca.dot(prices, g), x)[0])
    truths = ca.Function("truth", [x, p], [ca.gradient(f, x), ca.jacobian(g, x), hessian])(*point)
    found = own["grad_f"](*point)[1], own["jac_g"](*point)[1], own["hess_lag"](*point, 0.7, prices)
    for value, truth in zip(found, truths, strict=True):
        np.testing.assert_allclose(value.full(), truth.full(), rtol=1e-6, atol=1e-6)
