"""Stages, durations and rates over HTTP: in each encoding, as jobs, from the client and from the command."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from bellwright import Model, solve
from bellwright_service.cli import main
from bellwright_service.client import Client, ServerError
from tests.readers.samples import encode_csv, encode_npz
from tests.readers.test_time_columns import MACHINE, MACHINE_GAIN, MAINTENANCE, SEAT

CASES = [
    (MAINTENANCE, {"criterion": "average", "objective": "minimize"}, "gain", 95 / 219),
    (MACHINE, {"criterion": "average"}, "gain", MACHINE_GAIN),
    (SEAT, {"horizon": 2, "terminal_states": ["sold"]}, "values", 300),
]


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize("job", [False, True])
@pytest.mark.parametrize("encoding", ["frame", "csv", "npz"])
@pytest.mark.parametrize(("columns", "options", "field", "expected"), CASES, ids=["duration", "rate", "stage"])
def test_each_column_is_read_in_each_encoding(client, tmp_path, columns, options, field, expected, encoding, job):
    path = tmp_path / f"model.{encoding}"
    path.write_bytes(encode_csv(columns) if encoding == "csv" else encode_npz(**columns))
    answer = client.solve(pl.DataFrame(columns, strict=False) if encoding == "frame" else path, job=job, **options)
    assert getattr(answer, field)[0] == pytest.approx(expected)


def test_reward_rate_replaces_reward(client):
    columns = {key: column for key, column in MACHINE.items() if key != "reward"}
    assert client.solve(columns, criterion="average").gain == pytest.approx([7.8, 7.8])
    del columns["rate"]
    with pytest.raises(ServerError, match="probability is missing"):
        client.solve(columns, criterion="average")


@pytest.mark.parametrize("form", ["tensor", "matrices", "outcome_rewards", "pairs"])
def test_durations_keep_their_dense_meaning(client, form):
    random = np.random.default_rng(0)
    tensor = random.dirichlet(np.ones(3), (2, 3))
    rewards = random.normal(size=tensor.shape if form == "outcome_rewards" else (3, 2))
    durations = random.uniform(0.5, 3, (3, 2))
    transitions = tensor if form == "tensor" else list(map(sparse.csr_array, tensor))
    model = {"transitions": transitions, "rewards": rewards, "durations": durations}
    if form == "pairs":
        model = {"transitions": sparse.vstack(transitions), "state": [0, 1, 2] * 2, "action": [0] * 3 + [1] * 3}
        model |= {"rewards": rewards.ravel("F"), "durations": durations.ravel("F")}
    expected = solve(Model.from_dense(tensor, rewards, durations=durations), discount=0.9)
    assert client.solve(model, discount=0.9).values == pytest.approx(expected.values)


def test_the_stages_of_an_answer_are_a_policy(client):
    options = {"horizon": 2, "terminal_states": ["sold"]}
    assert client.evaluate(SEAT, client.solve(SEAT, **options).stages, **options).regret == [0, 0]
    assert client.evaluate(SEAT, {"stages": [{"seat": "sell"}] * 2}, **options).regret == [200, 0]


def test_the_command_evaluates_a_policy_per_stage(tmp_path, capsysbinary):
    (path := tmp_path / "seat.csv").write_bytes(encode_csv(SEAT))
    policy = json.dumps([["wait", None], ["sell", None]])
    main(["evaluate", str(path), "--horizon", "2", "--terminal-states", "sold", "--policy", policy, "--format", "json"])
    assert json.loads(capsysbinary.readouterr().out)["values"] == [300, 0]
