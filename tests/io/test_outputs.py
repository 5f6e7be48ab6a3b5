"""No command destroys a file that vglgen did not write and the user did not name."""

import zipfile

import pytest
from evidence_support import stick_controller
from export_support import saved, small

import vglgen


@pytest.fixture
def users_fmu(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "small.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", '<fmiModelDescription modelName="small"/>')
    return path


def test_a_users_fmu_is_left_alone_or_kept_as_a_copy(users_fmu, tmp_path):
    file, mine = saved(small(), tmp_path), users_fmu.read_bytes()
    assert vglgen.emit_c(file).extras == () and users_fmu.read_bytes() == mine

    (backup,) = vglgen.emit_c(file, extras="fmu").backups
    assert backup.read_bytes() == mine != users_fmu.read_bytes()
    renewed = vglgen.emit_c(file)
    assert (renewed.extras, renewed.backups) == ((users_fmu,), ())


def test_a_users_picture_is_left_alone_and_vglgens_own_is_replaced(tmp_path):
    file, picture = stick_controller(tmp_path), tmp_path / "x.png"
    picture.write_bytes(b"my photograph")
    first = vglgen.simulate_loop(file, start={"angle": 0.1}, out=tmp_path / "x.csv").plot
    drawn = first.read_bytes()
    second = vglgen.simulate_loop(file, start={"angle": -0.4}, out=tmp_path / "x.csv").plot
    assert picture.read_bytes() == b"my photograph"
    assert first == second and drawn.startswith(b"\x89PNG") and second.read_bytes() != drawn
