"""A model that the client re-encodes gives the library's answer."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from bellwright import Model, solve
from bellwright_service.client import Client, ServerError


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("key", ["rewards", "entry_rewards"])
def test_outcome_rewards_that_cancel_give_exactly_zero(client, key, discount):
    # Each of the two states may also stop, in state 2.
    transitions = [sparse.csr_array([[0.3, 0.7, 0]] * 2 + [[0] * 3]), sparse.csr_array([[0, 0, 1]] * 2 + [[0] * 3])]
    rewards = [7, -3, 0] if key == "entry_rewards" else np.broadcast_to([7.0, -3, 0], (2, 3, 3))
    answer = client.solve({"transitions": transitions, key: rewards}, discount=discount)
    arguments = {"R" if key == "rewards" else key: rewards}
    expected = solve(Model.from_dense(transitions, **arguments), discount=discount)
    assert answer.values == expected.values.tolist() == [0, 0, 0]
    assert answer.error_bound == expected.error_bound


@pytest.mark.parametrize("state_count", [5, 100], ids=["json", "npz"])
@pytest.mark.parametrize("reward_axes", [1, 2, 3])
@pytest.mark.parametrize("labels", ["none", "text", "numbers"])
def test_a_matrix_per_action_keeps_its_dense_meaning(client, state_count, reward_axes, labels):
    random = np.random.default_rng(0)
    tensor = random.dirichlet(np.ones(state_count), (2, state_count))
    transitions = list(map(sparse.csr_array, tensor))
    for matrix in transitions:
        matrix.data[-state_count:] = 0  # The last state has stored zeros only.
    transitions[1].data[:state_count] = 0
    rewards = random.normal(size=[(state_count,), (state_count, 2), tensor.shape][reward_axes - 1])
    fields = {"entry_rewards": random.normal(size=state_count), "terminal_states": [1]}
    if labels == "text":
        fields |= {"states": [f"s{index}" for index in range(state_count)], "actions": ["a", "A"]}
    elif labels == "numbers":
        fields |= {"states": list(range(state_count))[::-1], "actions": [1, 0]}
    answer = client.solve({"transitions": transitions, "rewards": rewards, **fields}, discount=0.5)
    expected = solve(Model.from_dense(transitions, rewards, **fields), discount=0.5)
    assert answer.values == pytest.approx(expected.values, abs=1e-12)
    assert answer.policy == expected.policy


@pytest.mark.parametrize("job", [False, True])
@pytest.mark.parametrize("form", ["frame", "file", "pairs"])
def test_terminal_states_may_be_an_option(client, tmp_path, form, job):
    frame = pl.DataFrame({"state": [0], "action": [0], "next_state": [1], "probability": [1], "reward": [2]})
    frame.write_csv(tmp_path / "model.csv")
    pairs = {"state": [0], "action": [0], "transitions": sparse.csr_array([[0, 1]]), "rewards": [2]}
    model = {"frame": frame, "file": tmp_path / "model.csv", "pairs": pairs}[form]
    with pytest.raises(ServerError, match="to state 1, which has no rows") as raised:
        client.solve(model, discount=0.5, job=job, terminal_states=None)
    assert raised.value.status == 422
    for terminal_states in ("infer", [1]):
        assert client.solve(model, discount=0.5, job=job, terminal_states=terminal_states).values == [2, 0]
