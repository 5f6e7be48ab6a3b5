"""Random expressions and their gradients agree between CasADi, vector C and scalar C."""

import casadi as ca
import numpy as np
import pytest
from backends import scalar_c, vector_c
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import vglgen
from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.operations import OPERATIONS
from vglgen.compiler.reference import Batched

INPUTS, ROWS, JITTERS = 3, 37, 12


def by_code(operation):
    apply = ca.SX.unary if len(operation.takes) == 1 else ca.SX.binary
    return lambda *args: apply(operation.casadi, *args[: len(operation.takes)])


BUILDERS = {name: by_code(op) for name, op in OPERATIONS.items() if op.casadi is not None} | {
    "if_else": lambda a, b, c: ca.if_else(a > 0.2, b, c),
    "if_else on a number": lambda a, b, c: ca.if_else(ca.floor(a), b, c),
    "copysign": lambda a, b, c: ca.copysign(a, ca.fmax(b, -9)),  # a NaN has no settled sign
    "square": lambda a, b, c: a**2,
    "twice": lambda a, b, c: 2 * a,
    "inverse": lambda a, b, c: 1 / a,
    "cube": lambda a, b, c: a**3,
    "constant power": lambda a, b, c: ca.constpow(a, 1.5),
    "nested": lambda a, b, c: a - (b - c) / -(a * b - 3),
    "table": lambda a, b, c: vglgen.table([-1, 0.3, 0.5, 2], [1, -2, 0.7, 3], a),
    "table 2-D": lambda a, b, c: vglgen.table([[-1, 0.1, 1.2], [-2, 2]], np.eye(3, 2), [a, b]),
}


def polished_erfinv(a, b, c):
    """CasADi's own is good to only 11 digits, so it gets Newton steps."""
    y = ca.erfinv(a)
    for _ in range(2):
        y -= (ca.erf(y) - a) * ca.exp(y * y) * np.sqrt(np.pi) / 2
    return y


BUILDERS["erfinv"] = polished_erfinv


@st.composite
def programs(draw):
    """Short chains of (builder, operands), which together use every builder once."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    names = draw(st.permutations(sorted(BUILDERS)))
    chains = np.array_split(names, draw(st.integers(10, 20)))
    return [[(str(name), rng.integers(-3, 3, 3).tolist()) for name in chain] for chain in chains]


def expressions(program, x, jitter=lambda value: value):
    """The last value of each chain. An operand counts back from the newest value, or is a leaf."""
    ends = []
    for chain in program:
        values = [ca.SX(-0.75), *ca.vertsplit(x)]
        for name, (first, *others) in chain:
            # The newest value is always used, so no operation is dead code.
            operands = [values[-1], *(values[i] for i in others)]
            operands = operands[::-1] if first == 0 and name in ("nested", "if_else") else operands
            # Adding a leaf keeps a flat or constant result from silencing the rest of the chain.
            values.append(jitter(BUILDERS[name](*map(jitter, operands))) + x[first] / 4)
        ends.append(values[-1])
    return ends


def reference(program, points, rounding):
    """CasADi's values and gradients, and how far they move when each step rounds differently."""
    x, errors = ca.SX.sym("x", INPUTS), []

    def jitter(value):
        errors.append(ca.SX.sym("error"))
        return value * (1 + errors[-1])

    def with_gradients(ends):
        return [ca.vertcat(*ends, *(ca.gradient(end, x) for end in ends))]

    (exact,) = Batched([x], with_gradients(expressions(program, x)))(points)
    outputs, rng = with_gradients(expressions(program, x, jitter)), np.random.default_rng(0)
    function = Batched([x, ca.vertcat(*errors)], outputs)
    moved = [function(points, rng.normal(0, rounding, len(errors)))[0] for _ in range(JITTERS)]
    return exact, abs(np.array(moved) - exact).max(axis=0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("precision", FORMATS)
@settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(programs())
def test_values_and_gradients_agree(precision, program):
    def describe(trace, x):
        ends = expressions(program, x)
        return ca.vertcat(*ends, *(trace.gradient(end, x) for end in ends))

    dtype = FORMATS[precision].dtype
    points = np.random.default_rng(1).uniform(-1.6, 1.6, (INPUTS, ROWS)).astype(dtype)
    rounding = 4 * np.finfo(dtype).eps
    exact, movement = reference(program, points, rounding)
    tolerance = 10 * (movement + rounding * (1 + abs(exact)))
    comparable = tolerance < 1e-3 * (1 + abs(exact))
    assert comparable.mean() > 0.4
    undefined = np.isnan(exact[: len(program)])
    for c in (vector_c, scalar_c):
        found = c(describe, points, precision)
        wrong = comparable & ~(abs(found - exact) <= tolerance)
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        chain = program[row if row < len(program) else (row - len(program)) // INPUTS]
        place = f"{c.__name__}, output {row} at {points[:, column]}: {chain}"
        assert not wrong.any(), f"{found[row, column]} for {exact[row, column]} in {place}"
        assert np.isnan(found[: len(program)][undefined]).all()


@pytest.mark.parametrize("precision", FORMATS)
def test_a_lone_fmod_is_compiled_rightly(precision):
    """With AVX-512, LLVM 22 once picked a wrong instruction here, but not in larger kernels."""
    x = np.array([[5, 7.25, -3], [3, 2, 2]])
    found = vector_c(lambda trace, x: ca.fmod(x[0], x[1]), x, precision)
    assert found.tolist() == [[2, 1.25, -1]]
