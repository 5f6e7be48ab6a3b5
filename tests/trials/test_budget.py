"""`--hidden 0`, and `build --budget`."""

import numpy as np
import pytest
from running import TANK, as_json

import vglgen


@pytest.fixture
def tank(tmp_path):
    (tmp_path / "tank.py").write_text(TANK)
    return tmp_path / "tank.py"


def test_hidden_0_is_linear_within_the_limits_even_with_no_resting_point(models, tmp_path):
    trained = as_json("train", models / "lander.py", "--hidden=0", "--threads=1", "--out", tmp_path)
    assert trained["verdict"]["passed"] and trained["weights"] == 4
    x = np.random.default_rng(0).uniform([0, -9, 20], [110, 0, 50], (4000, 3))
    u = vglgen.Controller(trained["file"], "double")(x)[:, 0]
    free, terms = (u > 0) & (u < 1), np.c_[x, np.ones(len(x))]
    gain = np.linalg.lstsq(terms[free], u[free])[0]
    assert free.sum() > 20
    np.testing.assert_allclose(u, (terms @ gain).clip(0, 1), atol=1e-9)


def test_a_budget_chooses_the_size_and_the_precision(models, tmp_path):
    options = "--target=cortex-m0", "--budget=300", "--threads=1", "--out", tmp_path
    built = as_json("build", models / "lander.py", *options)
    assert built["emitted"]["precision"] == "fixed" and built["emitted"]["verdict"]["passed"]
    assert built["emitted"]["footprint"]["most_instructions"] <= 300
    assert built["tried"][0]["instructions"] > 300
    fitting = [t["cost"] for t in built["tried"] if t["instructions"] <= 300 and not t["failure"]]
    assert built["cost"] == min(fitting)


def test_if_none_fits_it_says_what_the_smallest_needs(tank, tmp_path):
    options = "build", tank, "--target=cortex-m4", "--threads=1", "--out", tmp_path / "out"
    refused = as_json(*options, "--budget=5", status=1)
    assert f"needs {refused['instructions']}, with --hidden 0" in refused["error"]
    assert not list((tmp_path / "out").glob("tank.*"))
    built = as_json(*options, f"--budget={refused['instructions']}")["emitted"]
    assert built["precision"] == "float"
    assert built["footprint"]["most_instructions"] == refused["instructions"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--budget=500"], "--target"),
        (["--budget=0", "--target=rv32"], "--budget"),
        (["--hidden=0", "--method=ppo"], "for the method auto"),
        (["--hidden=0,4"], "width"),
        (["--precision=fixed", "--certify"], "not fixed point"),
    ],
)
def test_options_that_do_not_go_together_are_refused_at_once(tank, tmp_path, options, words):
    assert words in as_json("build", tank, "--out", tmp_path, *options, status=2)["error"]
