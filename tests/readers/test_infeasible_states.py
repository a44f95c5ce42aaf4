"""A state whose every row has an infinite reward is infeasible, not terminal."""

import numpy as np
import pytest

from bellwright import Model

# State 0 keeps one of its actions, state 1 loses both, and state 2 has no rows.
STATE = [1, 1, 0, 0]
ACTION = [0, 1, 0, 1]
NEXT_STATE = [1, 0, 2, 1]
REWARD = [-np.inf, -np.inf, 1, -np.inf]
ROWS = list(zip(STATE, ACTION, NEXT_STATE, REWARD, strict=True))


def build_dense(terminal_states):
    transitions = np.zeros((2, 3, 3))
    rewards = np.full((3, 2), -np.inf)
    transitions[ACTION, STATE, NEXT_STATE] = 1
    rewards[STATE, ACTION] = REWARD
    return Model.from_dense(transitions, rewards, terminal_states=terminal_states)


def build_table(terminal_states):
    table = {0: {}, 1: {}, 2: {}}
    for state, action, next_state, reward in ROWS:
        table[state][action] = [(1, next_state, reward)]
    return Model.from_table(table, terminal_states=terminal_states)


def build_sparse(terminal_states):
    return Model.from_sparse(STATE, ACTION, NEXT_STATE, [1] * 4, REWARD, terminal_states=terminal_states)


def build_pairs(terminal_states):
    return Model.from_pairs(STATE, ACTION, np.eye(3)[NEXT_STATE], REWARD, terminal_states=terminal_states)


def build_csv(terminal_states):
    lines = ["state,action,next_state,reward,probability", *(",".join(map(str, (*row, 1))) for row in ROWS)]
    return Model.from_csv("\n".join(lines).encode(), terminal_states=terminal_states)


@pytest.mark.parametrize("build", [build_dense, build_table, build_sparse, build_pairs, build_csv])
def test_a_state_with_only_infinite_rewards_is_infeasible_unless_declared_terminal(build):
    model = build([2])
    assert model.infeasible_states.tolist() == [1]
    assert model.infeasible_states.dtype == np.uint32
    assert model.pair_start.tolist() == [0, 1, 1, 1]
    assert build([1, 2]).infeasible_states.tolist() == []


def test_all_zero_rows_do_not_make_a_state_infeasible():
    assert build_dense(None).infeasible_states.tolist() == [1]


def test_an_infeasible_state_has_no_terminal_value():
    model = Model.from_dense([[[0, 0.5, 0.5], [0, 1, 0], [0, 0, 0]]], [1, -np.inf, 7])
    assert model.infeasible_states.tolist() == [1]
    assert model.terminal_value.tolist() == [0, 0, 7]
