import json
import os
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median

import optuna
import psutil
import pytest
import running
from evidence_support import command

import vglgen
from vglgen import CheckFailed, InputError
from vglgen.export.footprint import footprint
from vglgen.saved.file import load
from vglgen.trials import pools
from vglgen.trials.space import search_space, training_options
from vglgen.trials.study import Study, Trial, front
from vglgen.trials.work import Result

MODEL = """
from vglgen import Model
model = Model("tiny", dt=0.1, horizon=10, ends=True)
x, u = model.state("x", (-1, 1)), model.control("u", (-1, 1))
model.derivative(x, u + x**2 / 4)
model.cost(x**2 + u**2)
"""
VARY, TRIALS = {"method": "vgl-omega", "hidden": "2/6", "iterations": "100:400"}, 6
OPTIONS = [f"--vary={name}={values}" for name, values in VARY.items()] + [f"--trials={TRIALS}"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "tiny.py"
    path.write_text(MODEL)
    return path


@pytest.fixture(scope="module")
def local(model):
    return vglgen.sweep(model, TRIALS, vary=VARY, workers=1, out=model.with_name("local"))


@contextmanager
def process(module, *words, **options):
    started = subprocess.Popen(
        [sys.executable, "-m", module, *map(str, words)], text=True, **options
    )
    try:
        yield started
    finally:
        started.kill()
        started.communicate()


def until(condition):
    for _ in range(2400):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("It never happened.")


def announced(driver):
    """The next trial that a driver says is finished."""
    return int(next(line for line in driver.stderr if line.startswith("trial")).split()[1])


def stamps(folder, numbers):
    return [(folder / "trials" / f"{number:04}.vgl").stat().st_mtime_ns for number in numbers]


def test_a_trial_is_what_train_gives_and_the_budget_chooses(local, model, tmp_path):
    best = local.trials[local.best]
    alone = vglgen.train(model, tmp_path, **training_options(best.settings))
    assert local.file.read_bytes() == alone.file.read_bytes()
    assert local.cost == alone.cost == min(trial.cost for trial in local.trials)
    assert local.instructions == footprint(load(alone.file)).most_instructions
    assert len(local.csv.read_text().splitlines()) == 1 + TRIALS and local.plot.is_file()

    least = min(trial.instructions for trial in local.trials)
    again = "sweep", model, *OPTIONS, "--out", local.file.parent
    status, small = command(*again, "--budget", least, "--json")
    fitting = [trial for trial in local.trials if trial.instructions == least]
    assert (status, small["resumed"]) == (0, TRIALS) and len(fitting) < TRIALS
    assert local.file.read_bytes() == min(fitting, key=lambda t: t.cost).file.read_bytes()
    status, text = command(*again, "--budget", least - 1)
    assert status == 1 and f"the smallest takes {least}" in text
    status, text = command(*again, "--seed", 5)
    assert status == 2 and "holds a sweep with another seed" in text


def test_dask_gives_the_same_controllers_and_survives_killed_processes(local, model, tmp_path):
    private = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    contact, out = tmp_path / "scheduler.json", tmp_path / "out"
    with ExitStack() as stack:

        def start(*words, **options):
            return stack.enter_context(process(*words, **options))

        start("dask", "scheduler", *private, "--port=0", "--scheduler-file", contact)
        until(lambda: contact.is_file() and contact.read_text().rstrip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        caches = [tmp_path / "first", tmp_path / "second"]
        words = "dask", "worker", address, *private, "--nthreads=1", "--no-nanny"
        workers = [start(*words, env=os.environ | {"VGLGEN_CACHE": str(c)}) for c in caches]
        words = "vglgen", "sweep", model, *OPTIONS, "--scheduler", address, "--out", out, "--json"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

        driver = start(*words, **pipes)
        until(lambda: all(list(cache.rglob("*.so")) for cache in caches))
        finished = [announced(driver)]
        driver.kill()
        before = stamps(out, finished)

        driver = start(*words, **pipes)
        announced(driver)
        workers[0].kill()
        result = json.loads(driver.communicate(timeout=300)[0])

    assert 1 <= result["resumed"] < TRIALS and stamps(out, finished) == before
    assert [trial["settings"] for trial in result["trials"]] == [t.settings for t in local.trials]
    for trial in local.trials:
        assert (out / "trials" / trial.file.name).read_bytes() == trial.file.read_bytes()


def test_local_workers_end_with_a_killed_driver_and_the_sweep_goes_on(local, model, tmp_path):
    words = "vglgen", "sweep", model, *OPTIONS, "--workers=1", "--out", tmp_path
    with process(*words, stderr=subprocess.PIPE) as driver:
        first = announced(driver)
        with pytest.raises(InputError, match="Another sweep is running"):
            vglgen.sweep(model, TRIALS, vary=VARY, out=tmp_path)
        children = [
            c for c in psutil.Process(driver.pid).children() if "spawn_main" in str(c.cmdline())
        ]
    assert len(children) == 1
    until(lambda: not children[0].is_running() or children[0].status() == psutil.STATUS_ZOMBIE)
    before = stamps(tmp_path, [first])
    resumed = vglgen.sweep(model, TRIALS, vary=VARY, workers=1, out=tmp_path)
    assert resumed.resumed >= 1 and stamps(tmp_path, [first]) == before
    assert [t.sha256 for t in resumed.trials] == [t.sha256 for t in local.trials]


def test_a_broken_compiler_does_not_use_up_a_trial(local, model, tmp_path, monkeypatch):
    with (
        monkeypatch.context() as patch,
        pytest.raises(CheckFailed, match="^The C does not compile"),
    ):
        patch.setenv("VGLGEN_CC", "false")
        vglgen.sweep(model, 1, vary=VARY, out=tmp_path)
    assert (
        vglgen.sweep(model, 1, vary=VARY, out=tmp_path).trials[0].sha256 == local.trials[0].sha256
    )


def test_a_dead_local_worker_is_reported():
    with pytest.raises(CheckFailed, match="run the same sweep again"), pools.local_pool(1) as pool:
        pool.submit(os._exit, 1).result()


def test_the_sampler_learns_and_ignores_the_order_of_finishing(tmp_path):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = search_space({"iterations": "100:900"})

    def result(settings, ideal=800):
        miss = abs(settings["iterations"] - ideal)
        return Result("diverged") if settings["seed"] == 2 else Result("", b"", miss, miss)

    def at_once(settings, ideal=800):
        future = Future()
        future.set_result(result(settings, ideal))
        return future

    def settings(name, submit, *counts):
        (tmp_path / name).mkdir()
        for count in counts:
            study = Study(tmp_path / name, space, 0, {})
            study.run(count, 4, submit, lambda trial: None)
        assert study.finished()[2].error == "diverged"
        return [trial.settings["iterations"] for trial in study.finished().values()]

    with ThreadPoolExecutor(4) as pool:

        def late(given):
            return pool.submit(lambda: time.sleep(random.random() / 8) or result(given))

        chosen = settings("ordered", at_once, 24)
        assert chosen == settings("shuffled", late, 13, 24)
    other = settings("other", lambda given: at_once(given, 200), 24)
    assert other[:8] == chosen[:8] and median(other[14:]) < 350 < 650 < median(chosen[14:])


def test_the_front_holds_only_unbeaten_trials():
    points = [(5, 100), (4, 100), (4, 200), (1, 300), (6, 50), (2, 400)]
    trials = [Trial(i, {}, "", cost, size) for i, (cost, size) in enumerate(points)]
    assert [trial.number for trial in front(trials)] == [4, 1, 3]


def test_a_controller_that_breaks_the_constraints_is_never_kept(tmp_path):
    (tmp_path / "tiny.py").write_text(
        MODEL.replace('"u", (-1, 1)', '"u", (-3, 3)') + "model.constrain(x**2 <= 1e-6, after=0.95)"
    )
    with pytest.raises(CheckFailed, match="Every trial fails its audit.*breaks sq.x. <= 1e-06"):
        vglgen.sweep(tmp_path / "tiny.py", 1, vary=VARY, out=tmp_path)
    assert not (tmp_path / "tiny.vgl").exists()


def test_values_become_the_options_of_train():
    space = search_space(
        {"method": ["vgl"], "lambda_": "0.5", "hidden": [(8, 4)], "online": "True"}
    )
    options = training_options({name: each.choices[0] for name, each in space.items()})
    assert options == {"method": "vgl", "lambda_": 0.5, "hidden": (8, 4), "online": True}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--vary", "hidden"], "with its values"),
        (["--vary", "hiden=8"], "no option --hiden"),
        (["--vary", "hidden=8/big"], "width is 'big'"),
        (["--vary", "method=auto/magic"], "no method 'magic'"),
        (["--vary", "iterations=9:1"], "LOW < HIGH"),
        (["--trials", "0"], "--trials is 0"),
        (["--target", "z80"], "must be one of"),
        (["--workers", "2", "--scheduler", "unused"], "cannot go with"),
    ],
)
def test_bad_options_are_refused_before_any_work(model, tmp_path, words, message):
    status, result = command("sweep", model, *words, "--out", tmp_path / "out", "--json")
    assert status == 2 and message in result["error"] and not (tmp_path / "out").exists()


def test_a_missing_scheduler_or_dask_is_explained(model, tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="no Dask scheduler at"):
            vglgen.sweep(model, scheduler=address, out=tmp_path)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match=r"pip install 'vglgen\[dask\]'"):
            vglgen.sweep(model, scheduler=address, out=tmp_path)


def test_a_damaged_study_is_named(model, tmp_path):
    (tmp_path / "study.db").write_text("not a database" * 100)
    with pytest.raises(InputError, match="study.db is damaged"):
        vglgen.sweep(model, out=tmp_path)


def test_a_rejected_trial_is_not_the_controller_trained_last(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CheckFailed, match="No trial fits 1 instructions"):
        vglgen.sweep(model, 1, budget=1, vary=VARY)
    assert list(tmp_path.glob("generated/tiny/sweep/trials/*.vgl"))
    with pytest.raises(InputError, match="There is no controller"):
        vglgen.emit_c()
    chosen = vglgen.sweep(model, 1, vary=VARY).file
    assert vglgen.emit_c().file == chosen


@pytest.mark.parametrize("begun", [False, True])
def test_a_full_disk_is_named_and_the_sweep_then_goes_on(local, model, tmp_path, begun):
    if begun:
        vglgen.sweep(model, 1, vary=VARY, out=tmp_path)
    status, _, err = running.command(
        *("sweep", model, *OPTIONS, "--workers=1", "--out", tmp_path),
        before="import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))",
    )
    assert status == 2 and "space" in err and "Traceback" not in err, err
    again = vglgen.sweep(model, 1, vary=VARY, out=tmp_path)
    assert again.resumed == begun and again.trials[0].sha256 == local.trials[0].sha256
