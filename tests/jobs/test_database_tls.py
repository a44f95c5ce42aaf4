"""A connection to PostgreSQL on another host requires TLS unless the operator says otherwise."""

import pytest

from bellwright_service.core.settings import Settings
from bellwright_service.jobs import database
from bellwright_service.jobs.failures import DatabaseUnavailableError


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("postgresql://db.example.com/jobs", {}, "require"),
        ("postgresql:///jobs?host=db.example.com", {}, "require"),
        ("postgresql:///jobs", {"PGHOST": "db.example.com"}, "require"),
        ("postgresql://db.example.com/jobs?sslmode=disable", {}, "disable"),
        ("postgresql://db.example.com/jobs", {"PGSSLMODE": "verify-full"}, None),
        ("postgresql://localhost/jobs", {}, None),
        ("postgresql://[::1]:5432/jobs", {}, None),
        ("postgresql:///jobs?host=/run/postgresql", {}, None),
        ("postgresql:///jobs", {}, None),
    ],
)
def test_the_default_sslmode(monkeypatch, url, variables, expected):
    for name in ("PGHOST", "PGSSLMODE", "PGSERVICE"):
        monkeypatch.setenv(name, variables.get(name, ""))
    # Creating the engine opens no connection.
    assert database.Database(Settings(database_url=url)).engine.url.query.get("sslmode") == expected


def test_a_remote_database_without_tls_is_refused_with_a_hint(cluster, monkeypatch, caplog):
    url = cluster.create_database()
    monkeypatch.setattr(database, "is_loopback", lambda host: False)
    with pytest.raises(DatabaseUnavailableError):
        database.Database(Settings(database_url=url)).initialize_schema()
    assert "?sslmode=disable" in caplog.text
    plaintext = database.Database(Settings(database_url=f"{url}?sslmode=disable"))
    plaintext.initialize_schema()
    plaintext.engine.dispose()
