"""Where the client sends its API key."""

import socket

import httpx
import pytest

from bellwright_service.client import Client


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("solver.example.com", "https://solver.example.com"),
        ("solver.example.com:8000/mdp", "https://solver.example.com:8000/mdp"),
        ("solver.example.com:80", "https://solver.example.com:80"),
        ("192.0.2.7:8000", "https://192.0.2.7:8000"),
        ("localhost.example.com", "https://localhost.example.com"),
        ("127.0.0.1.example.com", "https://127.0.0.1.example.com"),
        ("LOCALHOST:8000", "http://localhost:8000"),
        ("127.0.0.2:8000", "http://127.0.0.2:8000"),
        ("[::1]:8000", "http://[::1]:8000"),
        ("0.0.0.0:8000", "http://0.0.0.0:8000"),
        ("http://solver.example.com", "http://solver.example.com"),
        ("https://localhost", "https://localhost"),
    ],
)
def test_a_url_without_a_scheme_means_https_except_on_loopback(url, expected):
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=[str(request.url)]))
    assert Client(url, transport=transport).presets() == [f"{expected}/presets"]


def test_a_failed_connection_says_that_https_was_implied():
    def reject_connection(request):
        raise httpx.ConnectError("wrong version number")

    with pytest.raises(httpx.ConnectError, match="write http://"):
        Client("solver.example.com", transport=httpx.MockTransport(reject_connection)).presets()


def test_a_request_to_loopback_bypasses_the_environments_proxy(server, monkeypatch):
    # Bound but not listening, so a request to the proxy would fail.
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with Client(server.url, api_key="key") as client:
            assert "forest" in [preset["name"] for preset in client.presets()]
