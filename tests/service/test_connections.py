"""HTTP features that httpx does not use."""

import json
from http.client import HTTPResponse

import pytest

from tests.service.helpers import SMALL, SMALL_VALUES, assert_success, build_post_head, open_connection

BODY = json.dumps(SMALL).encode()
UPGRADE_HEADERS = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"


def build_request_head(lines):
    return build_post_head(len(BODY)).removesuffix(b"\r\n") + lines + b"\r\n"


def read_json(connection):
    response = HTTPResponse(connection)
    response.begin()
    return json.loads(response.read())


@pytest.mark.parametrize("split_index", [30, -len(BODY), -5])
def test_a_request_that_offers_http_2_keeps_its_body_and_its_connection(server, split_index):
    request = build_request_head(UPGRADE_HEADERS) + BODY
    with open_connection(server, b"") as connection:
        for _ in range(2):
            connection.sendall(request[:split_index])
            server.http.get("/health")
            connection.sendall(request[split_index:])
            assert read_json(connection)["values"] == pytest.approx(SMALL_VALUES)


def test_expect_100_continue_is_answered(server):
    with open_connection(server, build_request_head(b"Expect: 100-continue\r\n")) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
        connection.sendall(BODY)
        assert read_json(connection)["values"] == pytest.approx(SMALL_VALUES)


def test_pipelined_requests_are_answered_in_order(server):
    first = b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with open_connection(
        server, first + build_post_head(1) + b"{" + build_request_head(b"Connection: close\r\n") + BODY
    ) as connection:
        responses = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [response[:3] for response in responses] == [b"200", b"400", b"200"]


@pytest.mark.parametrize("data", [b"hello\r\n\r\n", "POST /solve?terminal_states=é HTTP/1.1\r\n\r\n".encode()])
def test_what_is_not_http_gets_a_problem(server, data):
    with open_connection(server, data) as connection:
        assert read_json(connection)["status"] == 400


def test_a_trailing_slash_is_not_redirected(server):
    assert assert_success(server.http.post("/solve/", json=SMALL))["values"] == pytest.approx(SMALL_VALUES)
