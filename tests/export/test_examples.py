"""The committed C is what its controller files give. `pytest --update-examples` renews it."""

import shutil
from pathlib import Path

import pytest

import vglgen

EXAMPLES = Path(__file__).parents[2] / "generated/examples"


@pytest.mark.parametrize("name", ["crazyflie_linear", "lander", "pmsm"])
def test_the_committed_c_is_fresh(name, tmp_path, request):
    folder = EXAMPLES / name
    for fresh in vglgen.emit_c(shutil.copy(folder / f"{name}.vgl", tmp_path)).sources:
        if request.config.getoption("--update-examples"):
            shutil.copy(fresh, folder)
        assert (folder / fresh.name).read_text() == fresh.read_text(), "use --update-examples"


def test_the_linear_crazyflie_fits_its_budget_on_the_m4():
    file = EXAMPLES / "crazyflie_linear/crazyflie_linear.vgl"
    measured = vglgen.verify(file, target="cortex-m4").footprint
    assert measured.most_instructions <= 3000
    assert measured.flash <= 6000
    assert measured.stack <= 512


def test_a_newly_trained_lander_fits_its_budget_on_the_m4(lander_file, tmp_path):
    emitted = vglgen.emit_c(shutil.copy(lander_file, tmp_path), target="cortex-m4")
    assert emitted.footprint.most_instructions <= 1500
