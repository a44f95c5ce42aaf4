import pytest

from tests.servers import run_server


@pytest.fixture(scope="session")
def server():
    """A real server with default settings, shared by the tests that leave its state intact."""
    with run_server() as running:
        yield running
