"""One random model, written in every form, and what the tests expect of any model."""

import io

import numpy as np
import pytest
from scipy import sparse

from bellwright import InvalidInputError, Model, solve
from tests.presets.oracle import compute_optimal_values

DISCOUNT = 0.9
COLUMNS = ("state", "action", "next_state", "probability", "reward")


def encode_npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def encode_csv(columns):
    rows = [columns, *zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)]
    return "\n".join(",".join(map(str, row)) for row in rows).encode()


def compute_values(model, **options):
    """Return each state's value, by its label."""
    solution = solve(model, discount=DISCOUNT, tolerance=1e-9, **options)
    return {model.states[state]: value for state, value in enumerate(solution.values.tolist())}


def assert_values(model, expected, **options):
    expected = expected if isinstance(expected, dict) else dict(enumerate(expected))
    assert compute_values(model, **options) == pytest.approx(expected, abs=1e-6)


def get_error_message(build, *arguments, kind=InvalidInputError, **keywords):
    with pytest.raises(kind) as raised:
        build(*arguments, **keywords)
    return str(raised.value)


class Sample:
    """P[state][action][next state] with unavailable actions and terminal states, and a reward for each outcome."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.random = random
        states = random.integers(1, 9)
        actions = random.integers(1, 5)
        weights = random.random((states, actions, states)) * (random.random((states, actions, states)) < 0.5)
        weights *= random.random((states, actions, 1)) < 0.7
        # The forms that count states and actions from their entries must see the last of each.
        weights[-1, -1, 0] = 1
        self.P = weights / np.maximum(weights.sum(axis=2, keepdims=True), 1e-300)
        self.R = random.normal(size=self.P.shape)
        self.pair_rewards = (self.P * self.R).sum(axis=2)
        cells = self.P.nonzero()
        self.columns = dict(zip(COLUMNS, (*cells, self.P[cells], self.R[cells]), strict=True))
        self.table = [[[] for _ in range(actions)] for _ in range(states)]
        for state, action, next_state, probability, reward in zip(
            *(each.tolist() for each in self.columns.values()), strict=True
        ):
            self.table[state][action].append((probability, next_state, reward))
        self.names = [f"é {state}" for state in range(states)]

    def compute_optimum(self):
        return compute_optimal_values([[row for row in rows if row] for rows in self.table], DISCOUNT)

    def shuffle_columns(self):
        order = self.random.permutation(len(self.columns["state"]))
        return {key: column[order] for key, column in self.columns.items()}

    def split_outcomes(self):
        """Return the columns with every outcome twice, in non-adjacent rows, at half its probability."""
        columns = {key: np.tile(column, 2) for key, column in self.columns.items()}
        return columns | {"probability": columns["probability"] / 2}

    def build_named_columns(self):
        columns = self.shuffle_columns()
        states = {key: np.array(self.names)[columns[key]] for key in ("state", "next_state")}
        return columns | states | {"action": np.array(list("wxyz"))[columns["action"]]}

    def build_pairs(self):
        """Return the arguments of `Model.from_pairs`, with the rows in any order and the empty ones left in."""
        states, actions, _ = self.P.shape
        order = self.random.permutation(states * actions)
        matrix = sparse.csr_array(self.P.reshape(-1, states)[order])
        return *np.divmod(order, actions), matrix, self.pair_rewards.ravel()[order]

    def build_csr(self):
        state, action, matrix, reward = self.build_pairs()
        columns = dict(zip(COLUMNS, (state, action, matrix.indices, matrix.data, reward), strict=True))
        return columns | {"indptr": matrix.indptr}

    def split_by_action(self, kind):
        return [[kind(matrix) for matrix in tensor.transpose(1, 0, 2)] for tensor in (self.P, self.R)]

    def build_keyed_table(self, label):
        return {
            label(state): {
                action: [[p, label(next_state), r] for p, next_state, r in row] for action, row in enumerate(rows)
            }
            for state, rows in reversed(list(enumerate(self.table)))
        }


def _to_lists(columns):
    return {key: column.tolist() for key, column in columns.items()}


INFER = {"terminal_states": "infer"}
FORMS = {
    "action_state_next": lambda sample: Model.from_dense(sample.P.transpose(1, 0, 2), sample.R.transpose(1, 0, 2)),
    "state_action_next": lambda sample: Model.from_dense(sample.P, sample.R, layout="state_action_next"),
    "next_state_action": lambda sample: Model.from_dense(
        sample.P.transpose(2, 0, 1), sample.R.transpose(2, 0, 1), layout="next_state_action"
    ),
    "state_next_action": lambda sample: Model.from_dense(
        sample.P.transpose(0, 2, 1), sample.R.transpose(0, 2, 1), layout="state_next_action"
    ),
    "nested lists": lambda sample: Model.from_dense(sample.P.transpose(1, 0, 2).tolist(), sample.pair_rewards.tolist()),
    "named tensor": lambda sample: Model.from_dense(
        sample.P, sample.pair_rewards, layout="state_action_next", states=sample.names
    ),
    "list of arrays": lambda sample: Model.from_dense(*sample.split_by_action(np.array)),
    "list of CSR": lambda sample: Model.from_dense(*sample.split_by_action(sparse.csr_matrix)),
    "list of COO": lambda sample: Model.from_dense(*sample.split_by_action(sparse.coo_array)),
    "sparse pair rewards": lambda sample: Model.from_dense(
        sample.split_by_action(sparse.csc_array)[0], sparse.csr_array(sample.pair_rewards)
    ),
    "columns": lambda sample: Model.from_sparse(**sample.columns, **INFER),
    "shuffled lists": lambda sample: Model.from_sparse(**_to_lists(sample.shuffle_columns()), **INFER),
    "repeated outcomes": lambda sample: Model.from_sparse(**sample.split_outcomes(), **INFER),
    "named arrays": lambda sample: Model.from_sparse(**sample.build_named_columns(), states=sample.names, **INFER),
    "named lists": lambda sample: Model.from_sparse(
        **_to_lists(sample.build_named_columns()), states=sample.names, **INFER
    ),
    "CSR": lambda sample: Model.from_sparse(**sample.build_csr(), **INFER),
    "pairs": lambda sample: Model.from_pairs(*sample.build_pairs(), **INFER),
    "table of lists": lambda sample: Model.from_table(sample.table),
    "table with JSON keys": lambda sample: Model.from_table(sample.build_keyed_table(str)),
    "table with names": lambda sample: Model.from_table(sample.build_keyed_table(sample.names.__getitem__)),
    "CSV": lambda sample: Model.from_csv(encode_csv(sample.split_outcomes()), **INFER),
    "dense npz": lambda sample: Model.from_npz(
        encode_npz(transitions=sample.P, rewards=sample.R, layout="state_action_next")
    ),
    "CSR npz": lambda sample: Model.from_npz(encode_npz(**sample.build_csr()), **INFER),
    "named npz": lambda sample: Model.from_npz(
        encode_npz(**sample.build_named_columns(), states=sample.names), **INFER
    ),
}
