"""A reviewer can find the regulator, the resting point and the network in the emitted C."""

import re

import control
import numpy as np
import pytest

import vglgen

A, B = np.array([[1, 0.1], [0, 0.9]]), np.array([[0], [0.1]])
HEIGHT, WEIGHT = 3.0, 2.0


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The bounds bind, or the network would have nothing to learn and be folded away."""
    model = vglgen.Model("hoist", dt=0.1, horizon=60)
    height, climb = model.state("height", start=(2, 4)), model.state("climb", start=(-1, 1))
    pull = model.control("pull", bounds=(1.7, 2.5))
    model.next([height, climb], [height + 0.1 * climb, 0.9 * climb + 0.1 * (pull - WEIGHT)])
    model.cost((height - HEIGHT) ** 2 + climb**2 + (pull - WEIGHT) ** 2)
    out = tmp_path_factory.mktemp("hoist")
    return vglgen.build(model, out, hidden=(5, 10), iterations=100).emitted.sources[1].read_text()


def table(source, name):
    """The text between its braces, once it is seen to have a title and to be used."""
    pattern = rf"\*/\nstatic const VGL_ROM float vgl_{name}[][\d]+ = \{{(.*?)\n\}};"
    found = re.search(pattern, source, re.DOTALL)
    assert found and re.search(rf"\bvgl_{name}\b", source[found.end() :])
    return found[1]


def numbers(text):
    return [float(number) for number in re.findall(r"(-?\d[\d.e+-]*)f\b", text)]


def labelled(text):
    return {label: numbers(line) for line, label in re.findall(r"(.*)/\* (\w+) \*/", text)}


def test_the_gain_is_that_of_lqr_with_a_line_for_each_state(source):
    ((on_height, on_climb),) = control.dlqr(A, B, np.eye(2), 1)[0]
    assert labelled(table(source, "gain")) == {
        "constant": pytest.approx([WEIGHT], rel=1e-5),
        "error_height": pytest.approx([-on_height], rel=1e-5),
        "error_climb": pytest.approx([-on_climb], rel=1e-5),
    }


def test_the_resting_point_names_its_states(source):
    assert labelled(table(source, "rest")) == {"height": pytest.approx([HEIGHT], rel=1e-5)}


def test_each_layer_has_its_biases_and_weights(source):
    sizes = [len(numbers(table(source, f"layer{k}"))) for k in (1, 2, 3)]
    assert sizes == [(2 + 1) * 5, (5 + 1) * 10, (10 + 1) * 1]
