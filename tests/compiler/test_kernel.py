"""Long blocks cut into parts, and the threads that share a kernel's work."""

import math
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import casadi as ca
import numpy as np
import pytest
from test_gradients import setting

from vglgen import problem
from vglgen.compiler import jacobian, lowering, parts
from vglgen.compiler.graph import Dense
from vglgen.compiler.kernel import Kernel, RepeatedKernel
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.processes import meanwhile
from vglgen.compiler.scan import Scan
from vglgen.compiler.symbolic import column, operation_count, to_formula, to_function
from vglgen.compiler.threads import using_threads
from vglgen.compiler.toolchain import interface
from vglgen.learn.thesis.gradients import vgl_omega
from vglgen.loop.rollout import run
from vglgen.loop.system import System
from vglgen.model.loading import load_problem


@pytest.mark.parametrize(("part", "taped"), [(3, 256), (41, 0)])
def test_parts_and_a_short_tape_change_no_result(monkeypatch, part, taped):
    system, _, policy, weights, episodes = setting("sigmoidal")
    scan = vgl_omega(system, policy)
    whole = run(Kernel(scan, "double"), episodes, weights)
    monkeypatch.setattr(parts, "_LONGEST_WHOLE", 0)
    monkeypatch.setattr(parts, "_PART", part)
    monkeypatch.setattr(lowering, "_MOST_TAPED", taped)
    cut = run(Kernel(scan, "double"), episodes, weights)
    for name, expected in whole.items():
        np.testing.assert_allclose(cut[name], expected, rtol=1e-9, atol=1e-11)


def test_jacobian_products_give_what_its_entries_do(monkeypatch):
    system, _, policy, weights, episodes = setting("sigmoidal")
    results = []
    for most in (math.inf, 0):
        monkeypatch.setattr(jacobian, "_MOST_FOR_ENTRIES", most)
        kernel = Kernel(vgl_omega(system, policy), "double")
        results.append(run(kernel, episodes, weights)["gradients"])
    np.testing.assert_allclose(*results, rtol=1e-9, atol=1e-11)


def test_large_dynamics_stay_a_call_and_mean_the_same(monkeypatch, models):
    found = []
    for most in (math.inf, 0):
        monkeypatch.setattr(problem, "_LARGEST_INLINED", most)
        system = System(load_problem(models / "racecar.py"))
        symbols = s, u, context, noise = system.symbols()
        step = column(*system.advance(*symbols))
        slopes = column(ca.jacobian(step, column(s, u)))
        formula = to_formula(dict(zip("abcd", symbols, strict=True)), {"y": column(step, slopes)})
        given = system.sample(np.random.default_rng(0), 1).start + 0.01, [1, 0.5], 0, 0
        direct = ca.Function("direct", symbols, [column(step, slopes)])
        found.append((direct(*given).full(), ca.n_nodes(step), operation_count(step)))
        np.testing.assert_allclose(to_function(formula)(*given), found[0][0], atol=1e-12)
    (inlined, size, _), (called, called_size, counted) = found
    np.testing.assert_allclose(called, inlined, atol=1e-12)
    assert called_size < size <= counted


def test_no_function_grows_with_the_model():
    scan = Scan()
    terms = [x := scan.row("x")]
    for k in range(4000):
        terms.append(ca.sin(terms[-1]) * terms[k // 2] + 0.5)
    scan.result("slope", scan.gradient(terms[-1], x))
    text = "".join(lowering.lower(scan, FORMATS["float"]).values())
    assert text.count("\n") > 10_000
    assert max(function.count("\n") for function in text.split("\n}\n")) < 500


def summing(threads, kind=Kernel):
    scan = Scan()
    total = scan.carry(scan.row("first"))
    scan.advance(total, total + 1)
    scan.result("total", total)
    return kind(scan, threads=threads)


def many_jobs(seed):
    """Jobs of every size, one hard on the heels of another, for crews of several sizes."""
    rng, kernels = np.random.default_rng(seed), [summing(threads) for threads in (1, 2, 5)]
    for _ in range(1000):
        first, steps = rng.integers(100, size=(1, rng.integers(700))), int(rng.integers(200))
        found = kernels[rng.integers(3)](first.size, steps, first=first)["total"]
        assert np.array_equal(found, first + steps)


def test_a_repeated_kernel_follows_its_inputs_and_leaves_them_alone():
    kernel, rng, given = summing(2, RepeatedKernel), np.random.default_rng(0), []
    for rows, steps in [(32, 3), (32, 3), (32, 4), (21, 4), (21, 4), (32, 4), (32, 4)]:
        first = rng.integers(100, size=(1, rows)).astype(np.float32)
        given.append((first, first.copy()))
        assert np.array_equal(kernel(rows, steps, first=first)["total"], first + steps)
    assert all(np.array_equal(*pair) for pair in given)


def test_threads_can_call_kernels_at_once():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(many_jobs, range(3)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_kernels_run_after_a_fork():
    many_jobs(0)
    child = multiprocessing.get_context("fork").Process(target=many_jobs, args=(1,))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_kernel_that_is_still_compiling_runs_after_a_fork(tmp_path, monkeypatch):
    monkeypatch.setenv("VGLGEN_CACHE", str(tmp_path))
    kernel = summing(1)
    with using_threads(2), meanwhile(lambda: kernel(1, 3, first=[[4]])["total"].item()) as total:
        assert total() == 7


@pytest.mark.parametrize("precision", ["float", "double"])
@pytest.mark.parametrize(("inputs", "outputs"), [(16, 13), (32, 32), (48, 1), (7, 19), (8, 2)])
def test_products_and_their_gradients_match_numpy(precision, inputs, outputs):
    """Each shape takes another way through the tiles, and the last block of rows is ragged."""
    rng, scan, layer = np.random.default_rng(0), Scan(), Dense(3, inputs, outputs)
    given, pull = scan.stream("x", inputs), scan.stream("pull", outputs)
    scan.record("y", product := scan.dense(layer, given))
    scan.record("back", scan.gradient(product, given, pull, learn=[layer]))
    w, x, seeds = (rng.normal(size=s) for s in (layer.end, (11, inputs, 37), (11, outputs, 37)))
    found = Kernel(scan, precision)(37, 11, w, x=x, pull=seeds)
    matrix = w[3 : layer.bias_offset].reshape(outputs, inputs)
    gradient = np.r_[0, 0, 0, np.einsum("tir,tjr->ij", seeds, x).ravel(), seeds.sum(axis=(0, 2))]
    near = {"atol": 1e-4 if precision == "float" else 1e-12, "rtol": 0}
    np.testing.assert_allclose(found["y"], matrix @ x + w[layer.bias_offset :, None], **near)
    np.testing.assert_allclose(found["back"], matrix.T @ seeds, **near)
    np.testing.assert_allclose(found["gradients"].sum(axis=0), gradient, **near)


def test_threads_that_ask_at_once_share_one_interface():
    declarations = "".join(f"int asked_at_once{i}(double);" for i in range(500))
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(interface, [declarations] * 4))) == 1
