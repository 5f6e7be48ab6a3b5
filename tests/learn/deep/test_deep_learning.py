"""The deep RL methods from model to C, starting from a controller, and `compare`."""

import json

import numpy as np
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

import vglgen
from benchmarks.deep.tasks import score
from vglgen import InputError, Model
from vglgen.cli.main import app
from vglgen.saved.file import load

SHORT = {"iterations": 2, "threads": 1}


@pytest.mark.parametrize(
    ("method", "options", "most"),
    [(method, {}, 150) for method in ("sac", "td3", "ddpg")]
    + [(method, {}, 165) for method in ("ppo", "trpo", "a2c")]
    + [("ppo", {"kl_penalty": True}, 165)],
)
def test_the_c_swings_up_gymnasiums_pendulum(models, tmp_path, method, options, most):
    built = vglgen.build(models / "pendulum.py", tmp_path, method=method, threads=1, **options)
    assert score("pendulum", built.file) <= most


@pytest.mark.parametrize("method", ["sac", "ppo"])
def test_the_c_climbs_gymnasiums_mountain(models, tmp_path, method):
    file = vglgen.train(models / "mountain_car.py", tmp_path, method=method, threads=1).file
    assert score("mountain_car", file) >= 92


def test_a_soft_constraint_is_learned(tmp_path):
    model = Model("wall", dt=1.0, horizon=20)
    x, u = model.state("x", start=(-1, 0)), model.control("u", bounds=(-1, 1))
    model.next(x, x + 0.3 * u)
    model.cost((x - 2) ** 2)
    model.constrain(x <= 1)
    controller = vglgen.Controller(vglgen.train(model, tmp_path, method="ppo", threads=1).file)
    position = np.array([-0.5])
    for _ in range(20):
        position += 0.3 * controller(position)
    assert 0.8 < position[0] < 1.02


@pytest.mark.parametrize("method", ["sac", "trpo"])
def test_the_thread_count_changes_nothing(models, tmp_path, method):
    def weights(**options):
        given = {"method": method, "iterations": 10, "batch": 48} | options
        return load(vglgen.train(models / "pendulum.py", tmp_path, **given).file).weights

    assert np.array_equal(weights(threads=1), weights(threads=2))
    assert not np.array_equal(weights(threads=1), weights(threads=1, seed=1))


def test_a_method_starts_from_a_controller_of_the_same_form(models, tmp_path):
    model = models / "pendulum.py"
    first = vglgen.train(model, tmp_path / "first", method="ppo", iterations=100, threads=1)
    for method in ("sac", "trpo"):
        again = vglgen.train(model, tmp_path, method=method, init=first.file, **SHORT)
        fresh = vglgen.train(model, tmp_path, method=method, **SHORT)
        assert again.cost < 1.02 * first.cost < 0.5 * fresh.cost
    for other in ({"method": "sac", "hidden": (8,)}, {"method": "vgl-omega"}, {"method": "auto"}):
        with pytest.raises(InputError, match="another form"):
            vglgen.train(model, tmp_path, init=first.file, **SHORT, **other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sac", "epochs": 3}, "'sac' has no option --epochs"),
        ({"method": "ppo", "lambda_": 1.5}, "--lambda is 1.5, but must be a number from 0 to 1"),
        ({"method": "ppo", "minibatch": 2.5}, "a whole number"),
        ({"method": "ppo", "kl_target": 0.1}, "with --kl-penalty"),
        ({"method": "td3", "discount": 1}, "below 1 unless"),
        ({"method": "a2c", "optimiser": "rprop"}, "Adam only"),
    ],
)
def test_a_bad_option_is_refused(models, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        vglgen.train(models / "pendulum.py", tmp_path, **options)


def compare(models, tmp_path, *words):
    command = ["compare", str(models / "pendulum.py"), "--out", str(tmp_path), *words]
    return CliRunner().invoke(app, command)


def test_compare_reports_what_train_gives(models, tmp_path):
    words = "--methods ddpg ppo --seeds 3 --iterations 20 --json"
    report = json.loads(compare(models, tmp_path, *words.split()).stdout)
    assert imread(report["plot"]).std() > 0
    first, second = report["methods"]
    assert {first["method"], second["method"]} == {"ddpg", "ppo"} and first["cost"] < second["cost"]
    options = {"method": first["method"], "iterations": 20}
    costs = [
        vglgen.train(models / "pendulum.py", tmp_path, seed=s, **options).cost for s in range(3)
    ]
    assert [run["cost"] for run in first["runs"]] == costs
    assert [first["best"], first["cost"], first["worst"]] == sorted(costs)


def test_compare_goes_on_when_one_method_cannot(models, tmp_path, monkeypatch):
    def refuse(session):
        raise InputError("Not this plant.")

    monkeypatch.setattr("vglgen.learn.thesis.learn", refuse)
    done = compare(
        models, tmp_path, *["--methods", "bptt,ppo", "--seeds", "1", "--iterations", "2"]
    )
    assert done.exit_code == 0 and "bptt failed 1 time(s): Not this plant." in done.stdout
    assert compare(models, tmp_path, "--methods", "bptt").exit_code == 1


@pytest.mark.parametrize("words", ["--methods ppo,pp0", "--seeds 0", "--methods ,"])
def test_compare_refuses_bad_input_before_training(models, tmp_path, words):
    assert compare(models, tmp_path, *words.split()).exit_code == 2
    assert not list(tmp_path.iterdir())
