"""Every algorithm's bound contains the solution of a linear program, and its policy earns that much."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bellwright import Model, solve
from tests.solver.fuzz import ALGORITHMS
from tests.solver.shapes import SHAPES, draw_arrays

CRITERIA = [("endless", 0.9), ("endless", 0.999), ("cost", 0.999), ("goal", 1), ("cost", 1), ("transient", 1)]


def build_columns(arrays):
    state, action, next_state = arrays.P.nonzero()
    probability = arrays.P[state, action, next_state]
    reward = arrays.R[state, action]
    return {"state": state, "action": action, "next_state": next_state, "probability": probability, "reward": reward}


def from_table(arrays):
    table = {state: {} for state in range(len(arrays.P))}
    for state, action, next_state, probability, reward in zip(
        *(c.tolist() for c in build_columns(arrays).values()), strict=True
    ):
        table[state].setdefault(action, []).append((probability, next_state, reward))
    return Model.from_table(table)


def from_pairs(arrays):
    state, action = arrays.available.nonzero()
    return Model.from_pairs(
        state, action, sparse.csr_array(arrays.P[state, action]), arrays.R[state, action], terminal_states="infer"
    )


def from_csv(arrays):
    rows = [build_columns(arrays), *zip(*(column.tolist() for column in build_columns(arrays).values()), strict=True)]
    return Model.from_csv("\n".join(",".join(map(str, row)) for row in rows).encode(), terminal_states="infer")


def from_npz(arrays):
    np.savez(file := io.BytesIO(), **build_columns(arrays))
    return Model.from_npz(file.getvalue(), terminal_states="infer")


FORMS = {
    "action_state_next": lambda arrays: Model.from_dense(arrays.P.transpose(1, 0, 2), arrays.R),
    "state_action_next": lambda arrays: Model.from_dense(*arrays, layout="state_action_next"),
    "next_state_action": lambda arrays: Model.from_dense(
        arrays.P.transpose(2, 0, 1), arrays.R, layout="next_state_action"
    ),
    "sparse": lambda arrays: Model.from_sparse(
        **{name: column[::-1] for name, column in build_columns(arrays).items()}, terminal_states="infer"
    ),
    "table": from_table,
    "pairs": from_pairs,
    "csv": from_csv,
    "npz": from_npz,
}


def check_algorithms(arrays, model, discount, algorithms=ALGORITHMS):
    """A discount of None stands for the average criterion."""
    optimum = arrays.compute_gain() if discount is None else arrays.compute_optimum(discount)
    oracle_error = 1e-8 * max(1, np.abs(optimum).max())
    for algorithm in algorithms:
        solution = solve(model, algorithm=algorithm, discount=discount, criterion="total" if discount else "average")
        assert solution.status == "converged"
        assert solution.error_bound <= 1e-6
        assert (
            np.abs((solution.values if discount else solution.gain) - optimum).max()
            <= solution.error_bound + oracle_error
        )
        policy = np.array([-1 if action is None else action for action in solution.policy])
        earned = arrays.compute_policy_values(policy, discount) if discount else arrays.compute_policy_gain(policy)
        assert (optimum - earned).max() <= 1e-6 + oracle_error


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    size=st.integers(2, 12),
    criterion=st.sampled_from([("transient", 0.5), ("transient", 1), ("cost", 0.99), ("cost", 1), ("endless", None)]),
)
def test_every_input_form(form, seed, size, criterion):
    arrays = draw_arrays(seed, "random", criterion[0], size)
    check_algorithms(arrays, FORMS[form](arrays), criterion[1])


@pytest.mark.parametrize(
    ("reward_kind", "discount"), [*CRITERIA, ("endless", None), ("transient", None), ("cost", None)]
)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape(shape, reward_kind, discount):
    for seed, size in enumerate([70, 260]):
        arrays = draw_arrays(seed, shape, reward_kind, size)
        # Sweeps alone may need astronomically many steps where nothing is discounted.
        check_algorithms(
            arrays,
            from_pairs(arrays),
            discount,
            ALGORITHMS if reward_kind == "transient" or discount == 0.9 else ALGORITHMS[::2],
        )
