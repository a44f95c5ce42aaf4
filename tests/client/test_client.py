import json
import subprocess
import sys
from email.utils import formatdate
from time import time

import gymnasium
import httpx
import numpy as np
import polars as pl
import pytest
from scipy import sparse

from bellwright import InvalidInputError
from bellwright_service.client import Client, ServerError
from bellwright_service.client.encoding import encode_request

BUSY = {"detail": "Busy."}
ANSWER = {"status": "converged", "values": [1], "policy": [0], "error_bound": 0, "algorithm": "auto", "iterations": 1}
ANSWER |= {"timing": {}, "from_a_later_release": True}
JOB = {"id": "7", "state": "running", "progress": {"iteration": 3, "error_bound": None}, "tries": 1, "error": None}
JOB |= {"created_at": "2030-01-01T00:00:00Z", "started_at": None, "finished_at": None, "expires_at": None}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def sleep_calls(monkeypatch):
    durations = []
    monkeypatch.setattr("time.sleep", durations.append)
    return durations


def create_scripted_client(*script, **settings):
    """Return a client whose transport returns or raises each item of `script` in order, and its request list."""
    steps = iter(script)
    requests = []

    def handle_request(request):
        request.read()
        requests.append(request)
        if isinstance(step := next(steps), BaseException):
            raise step
        return step

    return Client(transport=httpx.MockTransport(handle_request), **settings), requests


def build_event_response(**changes):
    text = f": alive\n\ndata: {json.dumps(JOB | changes)}\n\n"
    return httpx.Response(200, text=text, headers={"Content-Type": "text/event-stream"})


def build_random_model(states):
    random = np.random.default_rng(states)
    P = random.random((3, states, states)) * (random.random((3, states, states)) < 0.6) + 0.1 * np.eye(states)
    return P / P.sum(axis=2, keepdims=True), random.normal(size=(3, states, states))


def compute_expected_values(P, R):
    values = np.zeros(len(R))
    for _ in range(60):
        values = (R.T + 0.5 * P @ values).max(axis=0)
    return pytest.approx(values, abs=2e-6)


@pytest.mark.parametrize(("states", "media"), [(4, "json"), (90, "npz")])
def test_arrays_and_matrices_are_accepted_unconverted(client, states, media):
    P, by_outcome = build_random_model(states)
    R = (P * by_outcome).sum(axis=2).T
    matrices = [sparse.csr_matrix(P[0]), sparse.coo_array(P[1]), P[2]]
    action, state = np.indices((3, states)).reshape(2, -1)
    a, s, t = np.nonzero(P)
    models = [
        {"transitions": P, "rewards": R},
        {"transitions": tuple(P), "rewards": by_outcome, "states": [f"s{i}" for i in range(states)]},
        {"transitions": P.transpose(1, 0, 2), "rewards": R, "layout": "state_action_next"},
        {"transitions": matrices, "rewards": R},
        {"transitions": matrices, "rewards": by_outcome},
        {"transitions": matrices, "rewards": [sparse.csc_array(each) for each in by_outcome]},
        {
            "transitions": sparse.csr_array(P.reshape(-1, states)),
            "rewards": R.T.ravel(),
            "state": state,
            "action": action,
        },
        pl.DataFrame({"state": s, "action": a, "next_state": t, "probability": P[a, s, t], "reward": R[s, a]}),
    ]
    for model in models:
        assert encode_request("solve", model, {}, "json").media == media
        assert client.solve(model, discount=np.float32(0.5)).values == compute_expected_values(P, R)


@pytest.mark.parametrize("states", [4, 90])
def test_rewards_by_state_mean_the_same_beside_sparse_matrices(client, states):
    P, by_outcome = build_random_model(states)
    rest = {"rewards": by_outcome[0, 0], "entry_rewards": by_outcome[0, 1], "terminal_states": [1]}
    dense = client.solve({"transitions": P, **rest}, discount=0.5)
    answer = client.solve({"transitions": list(map(sparse.csr_array, P)), **rest}, discount=0.5)
    assert answer.values == pytest.approx(dense.values, abs=2e-6)
    assert answer.values[1] == pytest.approx(by_outcome[0, 0, 1])


@pytest.mark.parametrize("states", [4, 90])
def test_an_infinite_reward_and_a_warm_start_arrive(client, states):
    P, by_outcome = build_random_model(states)
    R = np.where(np.arange(3) == 0, -np.inf, by_outcome[0, :, :3])
    answer = client.solve({"transitions": P, "rewards": R}, discount=0.5, initial_values=np.ones(states))
    assert answer.values == compute_expected_values(P, R)


def test_a_policy_too_long_for_a_url_is_sent_with_its_arrays_unrounded(client):
    P, by_outcome = build_random_model(300)
    R = by_outcome[0, :, :3].astype(np.float32)
    answer = client.evaluate({"transitions": P, "rewards": R}, np.full((300, 3), 1 / 3), discount=0.5, tolerance=1e-10)
    exact = np.linalg.solve(np.eye(300) - 0.5 * P.mean(axis=0), R.mean(axis=1, dtype=float))
    assert answer.values == pytest.approx(exact, abs=2e-10)


def test_matrices_of_the_wrong_shape_are_named(client):
    with pytest.raises(InvalidInputError, match=r"rewards has shape \(2, 3\)"):
        client.solve({"transitions": [sparse.eye_array(3)] * 2, "rewards": np.zeros((2, 3))}, discount=0.5)


def test_a_gymnasium_table(client):
    lake = gymnasium.make("FrozenLake-v1").unwrapped.P
    assert client.solve(lake, discount=1).values[0] == pytest.approx(14 / 17, abs=2e-6)
    cliff = {np.int64(state): row for state, row in gymnasium.make("CliffWalking-v1").unwrapped.P.items()}
    assert client.solve({"table": cliff}, discount=1).values[36] == pytest.approx(-13, abs=2e-6)


def test_presets_files_evaluations_and_formats(client, tmp_path):
    assert "gambler" in [preset["name"] for preset in client.presets()]
    assert client.solve("gambler").values[50] == pytest.approx(0.4, abs=2e-6)
    path = tmp_path / "model.csv"
    path.write_text("state,action,next_state,probability,reward\na,low,a,1,1\na,high,a,1,2\n")
    assert client.solve(path, discount=0.5).policy == client.solve(str(path), discount=0.5).policy == ["high"]
    with pytest.raises(InvalidInputError, match="too long for a URL"):
        client.solve(path, discount=0.5, initial_values=np.ones(20_000))
    assert client.evaluate(path, ["low"], discount=0.5).regret == pytest.approx([2], abs=1e-5)
    assert b"Largest regret: 2" in client.render(path, "text", policy=["low"], discount=0.5)


def test_an_error_response_raises_the_servers_message(client):
    with pytest.raises(ServerError, match="Did you mean 'discount'") as raised:
        client.solve("forest", discont=0.9)
    assert raised.value.status == 422


def test_a_job_reports_progress_and_fails_as_a_solve_does(client):
    progress_reports = []
    answer = client.solve("forest", discount=0.96, on_progress=progress_reports.append)
    assert answer.values[0] == pytest.approx(74.6496)
    assert progress_reports[-1].iteration == answer.iterations
    job = client.submit("gamblr")
    with pytest.raises(ServerError, match="Did you mean 'gambler'"):
        client.result(job.id)
    assert client.status(job.id).state == client.cancel(job.id).state == "failed"


def test_using_the_client_loads_no_numba(server):
    program = f"""
import sys, numpy as np
from bellwright_service.client import Client
Client({server.url!r}).solve(dict(transitions=np.eye(200)[None], rewards=np.ones(200)), discount=0.5)
assert not {{"numba", "fastapi", "scipy", "polars"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_retry_after_is_honoured_and_the_body_sent_again(sleep_calls):
    retry_after_values = ["2", formatdate(time() + 20, usegmt=True)]
    busy = [httpx.Response(503, json=BUSY, headers={"Retry-After": each}) for each in retry_after_values]
    client, requests = create_scripted_client(*busy, httpx.Response(200, json=ANSWER), api_key="secret")
    assert client.solve("forest").values == [1]
    assert sleep_calls == [2, pytest.approx(20, abs=5)]
    assert {(request.content, request.headers["Authorization"]) for request in requests} == {
        (b'{"model":{"preset":"forest"}}', "Bearer secret")
    }


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (httpx.Response(503, json=BUSY, headers={"Retry-After": "61"}), "Busy."),
        (httpx.Response(503, json=BUSY, headers={"Retry-After": "soon"}), "Busy."),
        (httpx.Response(502, text="<html>"), "502 Bad Gateway"),
    ],
)
def test_a_response_without_a_usable_retry_after_raises(sleep_calls, response, message):
    with pytest.raises(ServerError, match=message):
        create_scripted_client(response)[0].solve("forest")
    assert sleep_calls == []


def test_waiting_for_a_job_survives_a_restart(sleep_calls):
    connect_error = httpx.ConnectError("refused")
    final_event = build_event_response(state="succeeded")
    client, _ = create_scripted_client(
        build_event_response(), connect_error, httpx.Response(502), final_event, httpx.Response(200, json=ANSWER)
    )
    assert client.result("7").values == [1]
    with pytest.raises(httpx.ConnectError, match="Job 7 may still finish"):
        create_scripted_client(connect_error, patience=0)[0].result("7")


def test_a_stream_that_breaks_after_an_event_gets_a_new_retry_timeout(sleep_calls):
    def iterate_broken_stream():
        yield build_event_response().content
        raise httpx.ReadError("reset")

    broken_stream = httpx.Response(200, content=iterate_broken_stream(), headers={"Content-Type": "text/event-stream"})
    script = (broken_stream, build_event_response(state="succeeded"), httpx.Response(200, json=ANSWER))
    assert create_scripted_client(*script, patience=0)[0].result("7").values == [1]


def test_an_interrupt_cancels_the_job():
    client, requests = create_scripted_client(
        httpx.Response(202, json=JOB), KeyboardInterrupt(), httpx.Response(200, json=JOB)
    )
    with pytest.raises(KeyboardInterrupt):
        client.solve("forest", job=True)
    assert (requests[-1].method, requests[-1].url.path) == ("DELETE", "/jobs/7")
