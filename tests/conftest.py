import pytest
from hypothesis import settings

import vglgen
from vglgen.io.files import bundled

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def models():
    return bundled("models")


@pytest.fixture(scope="session")
def lander_file(models, tmp_path_factory):
    """A lander trained with default settings. Copy it before writing beside it."""
    return vglgen.train(models / "lander.py", out=tmp_path_factory.mktemp("lander")).file


def pytest_addoption(parser):
    parser.addoption("--update-examples", action="store_true", help="renew generated/examples")
