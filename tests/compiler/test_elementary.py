"""The error bounds that docs/compiler.md states, in vector and scalar C."""

import itertools
import math
import re
from functools import cache
from pathlib import Path

import casadi as ca
import numpy as np
import pytest
import scipy.special
from backends import scalar_c, vector_c

from vglgen.compiler.numbers import FORMATS
from vglgen.compiler.operations import OPERATIONS

PAGE = (Path(__file__).parents[2] / "docs" / "compiler.md").read_text(encoding="utf-8")
BOUNDS = {
    name: (float(reach.replace("any", "inf")), {"float": int(single), "double": int(double)})
    for names, reach, single, double in re.findall(
        r"^\| (`.*`) \| (\w+).* \| (\d+) \| (\d+) \|$", PAGE, re.MULTILINE
    )
    for name in re.findall(r"\w+", names)
}
TRUTH = {name: getattr(np, name, None) for name in BOUNDS} | {
    "erf": lambda x: scipy.special.erf(x.astype(float)),
    "erfinv": lambda x: scipy.special.erfinv(x.astype(float)),
    "remainder": np.vectorize(lambda x, y: math.remainder(x, y) if y and x - x == 0 else math.nan),
}
POINTS = 200_000
precisions = pytest.mark.parametrize("precision", FORMATS)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def arity(name):
    return len(OPERATIONS[name].takes)


def evaluate(arguments, precision):
    """For each function, given two rows of arguments: the truth, then vector and scalar C."""

    def describe(trace, x):
        return ca.vertcat(
            *(
                ca.SX.unary(OPERATIONS[name].casadi, pair[0])
                if arity(name) == 1
                else ca.SX.binary(OPERATIONS[name].casadi, pair[0], pair[1])
                for name, pair in zip(BOUNDS, ca.vertsplit(x, 2), strict=True)
            )
        )

    x = np.array([arguments(name) for name in BOUNDS], FORMATS[precision].dtype)
    found = np.array([c(describe, np.vstack(x), precision) for c in (vector_c, scalar_c)])
    return {
        name: (TRUTH[name](*x[i, : arity(name)].astype(np.longdouble)), found[:, i])
        for i, name in enumerate(BOUNDS)
    }


@cache
def sampled(precision):
    info, rng = np.finfo(FORMATS[precision].dtype), np.random.default_rng(0)

    def arguments(name):
        reach, shape = BOUNDS[name][0], (2, POINTS // 2)
        even = rng.uniform(-1, 1, shape) * np.minimum(rng.choice([1, 10, 1e3], POINTS // 2), reach)
        top = min(math.log2(reach), info.maxexp - 1)
        least = info.minexp + info.nmant if reach == math.inf else -10
        x = np.hstack([even, 2 ** rng.uniform(least, top, shape) * rng.choice([-1, 1], shape)])
        return [x[0] * x[1], x[1]] if name in ("fmod", "remainder") else x

    return evaluate(arguments, precision)


def ulps(truth, found):
    info = np.finfo(found.dtype)
    rounded = truth.astype(found.dtype)
    same = (found == rounded) | (np.isnan(found) & np.isnan(truth))
    error = abs(found - truth) / np.spacing(np.minimum(abs(rounded), info.max / 2))
    subnormal = (abs(truth) < info.tiny) & (abs(found) <= info.tiny)
    return np.where(same | subnormal, 0, np.nan_to_num(error, nan=np.inf))


def test_every_elementary_function_has_a_stated_bound():
    assert set(BOUNDS) == {name for name, op in OPERATIONS.items() if op.c is None}


@precisions
def test_the_stated_bounds_hold(precision):
    errors = {name: float(ulps(*pair).max()) for name, pair in sampled(precision).items()}
    print(", ".join(f"{name} {error:.3g}" for name, error in errors.items()))
    assert {n: e for n, e in errors.items() if not e <= BOUNDS[n][1][precision]} == {}


@precisions
def test_zeros_infinities_and_nan_follow_math_h(precision):
    special = [0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, math.inf, -math.inf, math.nan]
    pairs = np.array(list(itertools.product(special, repeat=2))).T
    x, y = pairs
    excepted = {
        "hypot": np.isnan(x) | np.isnan(y),
        "pow": ((x == -math.inf) & (abs(y) == 0.5)) | ((x == -1) & np.isinf(y)),
    }
    for name, (truth, found) in evaluate(lambda name: pairs, precision).items():
        wrong = (ulps(truth, found) > BOUNDS[name][1][precision]).any(axis=0)
        wrong &= ~(excepted.get(name, False) & np.isnan(found).all(axis=0))
        assert not wrong.any(), (name, pairs[:, wrong])


@pytest.mark.parametrize("precision, reach, bound", [("float", 1e5, 2e-7), ("double", 1e8, 4e-16)])
def test_large_angles_are_accurate_and_huge_ones_bounded(precision, reach, bound):
    rng, info = np.random.default_rng(0), np.finfo(FORMATS[precision].dtype)
    large, huge = rng.uniform(-reach, reach, 5000), 2 ** rng.uniform(20, info.maxexp - 1, 5000)
    results = evaluate(lambda name: [np.r_[large, huge]] * 2, precision)
    for truth, found in (results["sin"], results["cos"]):
        assert abs(found - truth)[:, :5000].max() < bound
        assert (abs(found) <= 1).all()
