import pytest
from hypothesis import settings

from tests.support import real_data

# The first example of a property pays for compiling its kernel.
settings.register_profile("fastx8", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("fastx8")


@pytest.fixture(scope="session")
def data_dir():
    return real_data()
