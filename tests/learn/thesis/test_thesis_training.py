"""The thesis's methods as a user runs them."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import vglgen
from vglgen.cli.main import app
from vglgen.errors import CheckFailed, InputError
from vglgen.learn.thesis.options import METHODS
from vglgen.saved.file import load


def cart():
    """A double integrator."""
    model = vglgen.Model("cart", dt=0.2, horizon=20, integrator="euler")
    x, v = model.state("x", start=(-1, 1)), model.state("v", start=(-1, 1))
    u = model.control("u", bounds=(-2, 2))
    model.derivative(x, v)
    model.derivative(v, u)
    model.cost(x**2 + 0.3 * v**2 + 0.1 * u**2)
    return model


def awkward():
    """A parameter, a delay, a rate limit, a constraint, noise, and a squared control."""
    model = vglgen.Model("tank", dt=1, horizon=15, discount=0.95)
    level, wanted = model.state("level", start=(0, 1)), model.parameter("wanted", (0.6, 1.2))
    pump = model.control("pump", bounds=(0, 1), rate=0.4)
    model.delay(1)
    model.next(level, 0.8 * level + 0.4 * pump**2 + model.noise("inflow", 0.01))
    model.cost((level - wanted) ** 2)
    model.constrain(level <= 1.1)
    return model


def costs(result):
    """On the held-out starts: untrained, and at best."""
    curve = [cost for _, cost in load(result.file).record.curve]
    return curve[0], min(curve)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_lands_the_lander_and_ends_in_verified_c(models, tmp_path, method):
    def cost(seed):
        built = vglgen.build(models / "lander.py", tmp_path, method=method, seed=seed, threads=1)
        assert built.file.suffix == ".vgl" and all(path.exists() for path in built.emitted.sources)
        assert built.emitted.cost == pytest.approx(built.emitted.python_cost, rel=1e-3)
        return built.cost

    # Free fall costs about 50, and VGLΩ(1) reaches 26.7. Critics of values stall on some seeds.
    seeds = 4 if method in ("td", "hdp", "adhdp") else 1
    assert any(cost(seed) < 35 for seed in range(seeds))


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_on_a_plant_with_memory_and_limits(tmp_path, method):
    # At its default rate, ADHDP diverges here on about one seed in five.
    options = {"method": method, "actor_rate": 3e-4 if method == "adhdp" else None}
    trained = vglgen.train(awkward(), tmp_path, iterations=1000, batch=48, threads=1, **options)
    untrained, best = costs(trained)
    assert best < 0.7 * untrained
    assert trained.steps == 1000 * 48 * 15


@pytest.mark.parametrize(
    "options",
    [
        {"method": "vgl-omega", "lambda_": 0.7},
        {"method": "vgl-omega", "policy": "quadratic", "optimiser": "cg"},
        {"method": "vgl-omega", "critic": "scalar", "shortcuts": True, "activation": "logistic"},
        {"method": "vgl-omega", "online": True},
        {"method": "vgl-omega", "policy": "continuous"},
        {"method": "bptt", "policy": "network", "optimiser": "sgd"},
        {"method": "vgl", "online": True},
        {"method": "vgl", "policy": "bang-bang"},
        {"method": "dhp", "actor_update": "greedy"},
        {"method": "td", "policy": "continuous"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_each_variant_learns_and_ends_in_verified_c(tmp_path, options):
    iterations = 100 if options.get("online") else 1500
    built = vglgen.build(cart(), tmp_path, iterations=iterations, threads=1, **options)
    untrained, best = costs(built)
    assert best < untrained / 3
    assert built.emitted.command_error < 1e-3


def test_the_thread_count_changes_nothing(tmp_path):
    options = {"method": "td", "policy": "continuous", "iterations": 1500}
    one, two = (load(vglgen.train(cart(), tmp_path, threads=n, **options).file) for n in (1, 2))
    assert one.weights.any() and np.array_equal(one.weights, two.weights)


@pytest.mark.parametrize(
    "arguments",
    [
        "--method dhp --optimiser sgd --critic-rate 1",  # the weights overflow
        "--method vgl --online --optimiser sgd --critic-rate 1 --iterations 20",
    ],
)
def test_divergence_exits_1_and_leaves_the_earlier_file(models, tmp_path, arguments):
    (tmp_path / "lander.vgl").write_text("earlier")
    command = ["train", str(models / "lander.py"), "--out", str(tmp_path), "--json"]
    result = CliRunner().invoke(app, command + arguments.split())
    assert result.exit_code == 1 and "diverged" in json.loads(result.stdout)["error"]
    assert (tmp_path / "lander.vgl").read_text() == "earlier"


def test_a_cost_that_ends_far_above_its_start_is_divergence(tmp_path):
    with pytest.raises(CheckFailed, match="diverged: the cost"):
        vglgen.train(
            cart(),
            tmp_path,
            method="bptt",
            policy="network",
            optimiser="sgd",
            actor_rate=1,
            iterations=50,
        )


def test_without_clipping_the_duration_cost_teaches_nothing(models, tmp_path):
    with pytest.raises(CheckFailed, match="learned nothing"):
        vglgen.train(models / "cartpole_duration.py", tmp_path, method="bptt", clipping=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "vgl", "lambda_": 1.5}, "--lambda is 1.5, but must be a number from 0 to 1"),
        ({"method": "vgl", "lambda_": float("nan")}, "--lambda is nan"),
        ({"method": "dhp", "lambda_": 0.5}, "'dhp' does not take --lambda"),
        ({"method": "vgl", "policy": "best"}, "one of: network, bang-bang"),
        ({"method": "vgl", "optimiser": "newton"}, "no optimiser 'newton'"),
        ({"method": "vgl", "online": True, "optimiser": "rprop"}, "needs whole batches"),
        ({"method": "vgl", "online": True, "actor_update": "target"}, "needs whole episodes"),
        ({"method": "vgl", "online": True, "hidden": (128, 128), "batch": 4096}, "too large"),
        ({"method": "vgl-omega", "policy": "network"}, "needs a greedy policy"),
        ({"method": "bptt", "policy": "bang-bang"}, "no derivative"),
        ({"method": "td", "policy": "sigmoidal"}, "critic of gradients alone"),
        ({"method": "reinforce", "exploration": 0}, "--exploration above 0"),
        ({"method": "vgl-omega", "actor_rate": 0.1}, "--actor-rate does nothing"),
    ],
)
def test_options_that_make_no_sense_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        vglgen.train(cart(), tmp_path, **options)
