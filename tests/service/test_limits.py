"""A request that exceeds a limit gets a problem that names the setting."""

import gzip

import numpy as np
import pytest

from bellwright_service.pool.memory import compute_default_budget
from tests.servers import run_server, wait_until
from tests.service.helpers import (
    ENDLESS,
    SMALL,
    assert_problem,
    assert_success,
    build_npz,
    build_post_head,
    open_connection,
    read_status,
)

BODY_BYTES = 1_000_000


@pytest.fixture(scope="module")
def limited_server():
    limits = {"max_body_bytes": BODY_BYTES, "max_spool_bytes": 1_200_000, "max_response_bytes": 100_000}
    with run_server(workers=1, max_memory_bytes=10**8, max_seconds=1, upload_timeout_seconds=1, **limits) as server:
        yield server


def build_gambler_request(goal):
    return {"model": {"preset": "gambler", "parameters": {"goal": goal}}}


HUGE_INDEX_MODEL = {"state": [0], "action": [0], "next_state": [10**12], "probability": [1], "reward": [0]}
ZERO_TENSOR_NPZ = build_npz(np.savez_compressed, transitions=np.zeros((1, 1000, 1000)), rewards=np.zeros(1000))


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        ({"content": b" " * (BODY_BYTES + 1)}, "max_body_bytes"),
        ({"content": [b" " * BODY_BYTES, b" "]}, "max_body_bytes"),
        ({"content": gzip.compress(b" " * 10**7), "headers": {"Content-Encoding": "gzip"}}, "max_body_bytes"),
        ({"content": gzip.compress(b" " * 10**5) * 20, "headers": {"Content-Encoding": "gzip"}}, "max_body_bytes"),
        ({"content": ZERO_TENSOR_NPZ, "headers": {"Content-Type": "application/x-npz"}}, "max_body_bytes"),
        ({"json": build_gambler_request(10**9)}, "max_states"),
        ({"json": {"model": HUGE_INDEX_MODEL, "discount": 0.5}}, "max_states"),
        ({"json": build_gambler_request(10**5)}, "max_transitions"),
        ({"json": build_gambler_request(10**4)}, "max_memory_bytes"),
        ({"json": SMALL | {"horizon": 10**9, "include": []}}, "max_horizon"),
        ({"json": build_gambler_request(100) | {"horizon": 10**6}}, "max_response_bytes"),
        ({"json": build_gambler_request(200) | {"include": ["q_values"]}}, "max_response_bytes"),
        (
            {"json": SMALL | {"history": "full", "algorithm": "value_iteration", "discount": 0.999, "theta": 1e-9}},
            "max_response_bytes",
        ),
        ({"content": b"[" * 100_000}, "max_nesting"),
        ({"content": b'{"model": {"transitions": %s1%s}}' % (b"[" * 40, b"]" * 40)}, "max_nesting"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_exceeded_size_limit_is_named(limited_server, arguments, limit):
    response = limited_server.http.post("/solve", **arguments)
    assert f"BELLWRIGHT_{limit.upper()}" in assert_problem(response, 413)
    assert response.json()["limit"] == limit


def test_a_declared_size_is_refused_before_the_body_is_sent(limited_server):
    with open_connection(limited_server, build_post_head(10**12)) as connection:
        assert read_status(connection) == 413


def test_the_servers_time_limit_points_to_jobs_and_the_callers_gives_an_answer(limited_server):
    assert "/jobs" in assert_problem(limited_server.http.post("/solve", json=ENDLESS), 422)
    assert (
        assert_success(limited_server.http.post("/solve", json=ENDLESS | {"time_limit": 0.1}))["status"] == "time_limit"
    )


def test_a_stalled_upload_times_out(limited_server):
    with (
        open_connection(limited_server, build_post_head(1000) + b"{") as body,
        open_connection(limited_server, b"POST /solve HTTP/1.1\r\nHo") as headers,
    ):
        assert read_status(body) == 408
        assert headers.recv(1) == b""


def test_uploads_share_the_spool(limited_server):
    def post_large_body():
        return limited_server.http.post("/solve", content=b" " * 500_000).status_code

    with open_connection(limited_server, build_post_head(BODY_BYTES) + b" " * 900_000):
        wait_until(lambda: limited_server.read_metric("bellwright_spool_bytes") == 900_000)
        assert post_large_body() == 503
    wait_until(lambda: post_large_body() == 400)


@pytest.mark.parametrize(
    ("groups", "limit_file"),
    [("0::/pod/box", "pod/memory.max"), ("3:cpu:/\n2:memory:/box", "memory/box/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_counts(tmp_path, groups, limit_file):
    files = {"proc/self/cgroup": groups, "sys/fs/cgroup/memory.max": "max", f"sys/fs/cgroup/{limit_file}": str(2**30)}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert 2**28 < compute_default_budget(tmp_path) < 2**29
