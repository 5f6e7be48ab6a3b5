"""The vectorised interpreter and the shared processes, against CasADi and plain Python."""

import multiprocessing
import os
import signal
import sys

import casadi as ca
import numpy as np
import pytest

from vglgen.compiler import reference
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.processes import in_processes, meanwhile
from vglgen.compiler.reference import Batched
from vglgen.compiler.symbolic import column, gather, to_formula, to_function
from vglgen.compiler.threads import allowed_threads, using_threads
from vglgen.errors import InputError


@pytest.mark.parametrize("threads", [1, 3])
def test_every_operation_gives_what_casadi_does(monkeypatch, threads):
    x = ca.SX.sym("x", 2)
    a, b = ca.vertsplit(x)
    values = [
        ca.SX.unary(op.casadi, a) if len(op.takes) == 1 else ca.SX.binary(op.casadi, a, b)
        for op in OPERATIONS.values()
        if op.casadi not in (None, ca.OP_ERFINV)  # CasADi's own has only six digits
    ]
    looked_up = gather([3, 1, 4], ca.floor(2 * a)) + gather([2, 7], ca.floor(b))
    outputs = [column(*values), column(a, a, 2.5, ca.if_else(a < b, looked_up, b * b))]
    given = np.random.default_rng(0).normal(size=(2, 5001))
    expected = Batched([x], outputs)(given)
    monkeypatch.setattr(reference.Batched, "_evaluated", None)
    with using_threads(threads):
        found = Batched([x], outputs, vectorised=True)(given)
    for own, truth in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, truth, rtol=1e-12)


def test_calls_within_calls_give_what_casadi_does():
    x, y, kept = ca.SX.sym("x", 2), ca.SX.sym("y"), {"never_inline": True}
    lookup = gather([3, 1, 4], ca.floor(y)) + 0.5
    inner = ca.Function("inner", [x, y], [x[::-1] * lookup, 0.9 * ca.tanh(x[0]) - y], kept)
    swapped, rest = inner(x, gather([2, 0], ca.floor(y)))
    outer = ca.Function("outer", [x, y], [inner(swapped, rest)[0], y**2], kept)
    values = column(*outer(outer(x, y)[0], x[1]), inner(x, y)[1])
    given = np.random.default_rng(0).normal(size=(3, 9001))
    found, expected = (Batched([column(x, y)], [values], fast)(given)[0] for fast in (True, False))
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


def test_reference_runs_keep_to_the_threads_allowed():
    x = ca.SX.sym("x")
    function = Batched([x], [ca.sin(x)])
    with using_threads(1), using_threads(None):
        assert allowed_threads() == 1
        function(np.zeros((1, 100_000)))
    assert list(function._mapped) == [(100_000, 1)]


def test_processes_keep_the_order_and_pass_errors_on():
    def refuse(item):
        raise InputError(f"not {item}")

    with using_threads(2):
        assert list(in_processes(lambda k: k * k, range(9))) == [k * k for k in range(9)]
        with meanwhile(lambda: 7) as result:
            assert result() == 7
        with pytest.raises(InputError, match="not 0"):
            list(in_processes(refuse, range(3)))


def test_workers_may_be_ended_while_they_send_results():
    def first_fails(item):
        return bytes(2**20) if item else 1 / 0

    for _ in range(50):
        with using_threads(2), pytest.raises(ZeroDivisionError):
            list(in_processes(first_fails, range(9)))
    assert not multiprocessing.active_children()


def test_a_worker_that_dies_is_not_waited_for():
    parent = os.getpid()

    def die(item):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        assert sys.platform != "linux"
        raise MemoryError

    with using_threads(2), pytest.raises(MemoryError):
        list(in_processes(die, range(2)))


def test_a_table_survives_the_way_through_casadi_exactly():
    table, x = tuple(np.random.default_rng(0).normal(size=100_000) * 1e3), ca.SX.sym("x")
    formula = to_formula({"x": x}, {"y": column(*(gather(table, x + k) for k in range(20)))})
    assert {node.data for node in formula.nodes if node.op == "gather"} == {table}
    assert to_function(formula)(99_990).nonzeros() == [*table[-10:], *[table[-1]] * 10]
