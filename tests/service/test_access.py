"""The Host header check, and the default denial of routes."""

import asyncio

import httpx
import pytest
from pydantic import ValidationError

from bellwright_service.api.app import create_app
from bellwright_service.api.guards import HostGuard
from bellwright_service.cli import main
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from tests.service.helpers import SMALL, assert_problem, assert_success


def is_accepted(host, /, **settings):
    try:
        HostGuard(Settings(**settings)).check_host("/solve", host and host.encode())
    except ProblemDetailsError:
        return False
    return True


def send_request(app, method, path, headers=None):
    async def send_through_transport():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
            return await client.request(method, path, headers=headers)

    return asyncio.run(send_through_transport())


def send_to_extended_app(method, path, headers=None):
    """Return the response of an app with keys to which a route at `path` was added."""
    app = create_app(Settings(api_keys="key", access_log=False))
    app.add_api_route(path, lambda: "reached", methods=[method])
    return send_request(app, method, path, headers)


@pytest.mark.parametrize("route", ["POST /solve", "POST /jobs", f"GET /jobs/{'0' * 32}", "GET /metrics", "GET /"])
def test_a_keyless_server_refuses_a_rebound_name(server, route):
    headers = {"Host": "other.example", "Origin": "http://other.example", "Sec-Fetch-Site": "same-origin"}
    detail = assert_problem(server.http.request(*route.split(), json=SMALL, headers=headers), 403)
    assert "other.example" in detail
    assert "BELLWRIGHT_ALLOWED_HOSTS" in detail


@pytest.mark.parametrize("path", ["/health", "/ready", "/ready/"])
def test_probes_accept_any_host(server, path):
    assert "status" in assert_success(server.http.get(path, headers={"Host": "balancer.example"}))


@pytest.mark.parametrize("bind_address", ["127.0.0.1", "0.0.0.0"])
def test_only_localhost_and_ip_addresses_are_accepted_by_default(bind_address):
    for host in ("localhost", "LocalHost.:80", "app.localhost", "127.0.0.1:8000", "[::1]:8000", "192.0.2.7", None):
        assert is_accepted(host, host=bind_address), host
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "notlocalhost", "api", "["):
        assert not is_accepted(host, host=bind_address), host


def test_the_setting_lists_further_hosts():
    allowed_hosts = "api, Solver.Example.com,*.team.example,"
    for host in ("api:8000", "solver.example.com", "a.b.team.example:443", "localhost"):
        assert is_accepted(host, allowed_hosts=allowed_hosts), host
    for host in ("x.solver.example.com", "team.example", "otherteam.example"):
        assert not is_accepted(host, allowed_hosts=allowed_hosts), host


@pytest.mark.parametrize("settings", [{"api_keys": "key"}, {"allowed_hosts": "*"}, {"host": "solver.example.com"}])
def test_keys_a_wildcard_or_the_bound_name_admit_a_host(settings):
    assert is_accepted("solver.example.com", **settings)


@pytest.mark.parametrize("entry", ["https://solver.example.com", "solver.example.com:8000", "*example.com"])
def test_an_allowed_host_that_could_never_match_is_refused(entry):
    with pytest.raises(ValidationError, match="without a scheme or port"):
        Settings(allowed_hosts=entry)


@pytest.mark.parametrize("route", ["GET /new", "GET /presets/forest/solution", "POST /presets", "GET /healthy"])
def test_a_new_route_needs_a_key(route):
    assert "API key" in assert_problem(send_to_extended_app(*route.split()), 401)
    assert assert_success(send_to_extended_app(*route.split(), {"X-API-Key": "key"})) == "reached"


@pytest.mark.parametrize("route", ["GET /unknown", "GET /solve", "GET /docs/oauth2-redirect"])
def test_an_unmatched_or_framework_route_needs_a_key(route):
    assert "API key" in assert_problem(send_request(create_app(Settings(api_keys="key")), *route.split()), 401)


def test_a_private_response_may_not_be_cached():
    assert send_to_extended_app("GET", "/new", {"X-API-Key": "key"}).headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("path", ["/playground/main.js", "/static-offline-docs/swagger-ui.css", "/presets/forest"])
def test_the_assets_of_public_pages_need_no_key(path):
    assert send_to_extended_app("GET", path).status_code == 200


def test_the_clients_key_variable_does_not_start_an_open_server(monkeypatch, capsys):
    monkeypatch.setenv("BELLWRIGHT_API_KEY", "key")
    monkeypatch.setattr("bellwright_service.server.run_server", lambda settings: print("serving"))
    with pytest.raises(SystemExit, match="2"):
        main(["serve", "--host", "0.0.0.0"])
    assert "Set BELLWRIGHT_API_KEYS" in capsys.readouterr().err
    main(["serve"])
    assert capsys.readouterr().out == "serving\n"
