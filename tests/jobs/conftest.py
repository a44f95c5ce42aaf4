import os

import pytest

from tests.jobs import postgres


@pytest.fixture(scope="session")
def cluster():
    if not postgres.find_binary_directory():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PostgreSQL's initdb is not installed")
    with postgres.run_cluster() as running:
        yield running


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def store(request, tmp_path_factory):
    """The settings that name a store of each kind, shared by a module's tests."""
    if request.param == "sqlite":
        return {"data_dir": tmp_path_factory.mktemp("jobs") / "not yet there"}
    return {"database_url": request.getfixturevalue("cluster").create_database()}
