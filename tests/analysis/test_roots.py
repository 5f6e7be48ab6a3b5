"""The scalar root finder."""

import math

import pytest

from vglgen.analysis.roots import root_between


@pytest.mark.parametrize(
    ("function", "root"),
    [
        (math.cos, math.pi / 2),
        (lambda x: (x - 0.3) ** 9, 0.3),
        (lambda x: math.exp(40 * x) - 2, math.log(2) / 40),
        (lambda x: 1.0 if x > 0.7 else -1e-9, 0.7),
    ],
)
def test_it_finds_where_the_sign_changes(function, root):
    assert root_between(function, 0, 2) == pytest.approx(root, abs=1e-13)
