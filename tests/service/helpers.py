import io
import socket
from contextlib import contextmanager

import httpx
import numpy as np
import orjson

# Staying pays 1 a step in state 0 and 2 in state 1, and moving pays nothing. At discount 0.9 it is best to move to 1.
TRANSITIONS = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
SMALL = {"model": {"transitions": TRANSITIONS, "rewards": [[1, 0], [2, 0]]}, "discount": 0.9}
SMALL_VALUES = [18, 20]
SMALL_CSV = "state,action,next_state,probability,reward\n0,0,0,1,1\n0,1,1,1,0\n1,0,1,1,2\n1,1,0,1,0\n"
# A few bytes that take hours: value iteration around a cycle, at a discount close to 1.
ENDLESS = {
    "model": {"transitions": [[[0, 1], [1, 0]]], "rewards": [1, 0]},
    "discount": 1 - 1e-10,
    "algorithm": "value_iteration",
    "theta": 1e-3,
    "history": "none",
}
LONG_RUNNING = 'bellwright_tasks_running{lane="long"}'
LONG_WAITING = 'bellwright_tasks_waiting{lane="long"}'


def assert_success(response):
    assert response.status_code == 200, response.text
    return response.json()


def assert_problem(response, status):
    """Assert that the response is a short problem document with this status, and return its detail."""
    assert response.status_code == status, response.text[:500]
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert len(response.content) < 1000
    return response.json()["detail"]


def build_npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


@contextmanager
def open_connection(server, data):
    """Yield a connection on which `data` has been sent. Leaving the block closes it."""
    url = httpx.URL(server.url)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(data)
        yield connection


def build_post_head(length):
    return b"POST /solve HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length


def start_request(server, request):
    body = orjson.dumps(request)
    return open_connection(server, build_post_head(len(body)) + body)


def read_status(connection):
    return int(connection.recv(4096).split()[1])
