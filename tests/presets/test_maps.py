import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from bellwright import InvalidInputError, Model
from tests.presets.oracle import assert_values, compute_optimal_values

CLEAN = ["S..G", ".#.X", "...."]


@pytest.mark.parametrize("slip", [0, 0.3, 1])
def test_gridworld_agrees_with_an_explicit_table(slip):
    map_rows = ["$..#.", ".#..!", "S..##", "..!#$"]
    rewards = {"$": 5, "!": -2}
    cells = [(row, column) for row in range(4) for column in range(5) if map_rows[row][column] != "#"]
    table = []
    values_by_state = {}
    for state, (row, column) in enumerate(cells):
        table.append([])
        if map_rows[row][column] in rewards:
            values_by_state[state] = rewards[map_rows[row][column]]
            continue
        for down, right in (-1, 0), (1, 0), (0, -1), (0, 1):
            targets = [(row + down, column + right), (row + right, column + down), (row - right, column - down)]
            ends = [cells.index(target) if target in cells else state for target in targets]
            table[-1].append(list(zip([1 - slip, slip / 2, slip / 2], ends, [-0.3] * 3, strict=True)))
    model = Model.from_preset("gridworld", map=map_rows, terminals=rewards, step_reward=-0.3, slip_probability=slip)
    assert_values(model, compute_optimal_values(table, 0.99, values_by_state))
    assert list(map(tuple, np.argwhere(model.origin.grid >= 0))) == cells


@pytest.mark.parametrize("slippery", [True, False])
@pytest.mark.parametrize("lake", ["4x4", "8x8", ["SFFHF", "FHFFG"], generate_random_map(12, seed=1)])
def test_frozen_lake_agrees_with_gymnasium(lake, slippery):
    chosen = {"map_name" if isinstance(lake, str) else "desc": lake}
    environment = gymnasium.make("FrozenLake-v1", is_slippery=slippery, **chosen).unwrapped
    table = [[[outcome[:3] for outcome in row] for row in actions.values()] for actions in environment.P.values()]
    values = compute_optimal_values(table, 0.99)
    model = Model.from_preset("frozen_lake", map=lake, slippery=slippery)
    solution = assert_values(model, values)
    for state in np.flatnonzero(solution.action_index >= 0):
        outcomes = table[state][solution.action_index[state]]
        assert sum(p * (reward + 0.99 * values[to]) for p, to, reward in outcomes) == pytest.approx(values[state])
    assert (
        Model.from_preset("frozen_lake", map=environment.desc).origin.parameters["map"]
        == model.origin.parameters["map"]
    )


@pytest.mark.parametrize(
    "typed",
    [
        "S..G\n.#.X\n....",
        "\r\nS..G\r\n\r\n.#.X  \r\n....\r\n",
        "\n    S..G\n    .#.X\n    ....\n    ",
        "S..G\n     .#.X\n     ....",
        "S . . G\n. # . X\n. . . .",
        "S\t.\t.\tG\n.\t#\t.\tX\n.\t.\t.\t.\n\t\t\t",
        "\ufeffS..G\n\u00a0\n.#.X\n....",
        ["s..g", "", ".#.x", "....", "  "],
        [list(row) for row in CLEAN],
        tuple(CLEAN),
    ],
)
def test_a_map_reads_the_same_however_it_is_typed(typed):
    assert Model.from_preset("gridworld", map=typed).origin.parameters["map"] == CLEAN


def test_letter_case_counts_where_terminal_symbols_differ_in_case():
    model = Model.from_preset("gridworld", map="g.G💎", terminals={"g": 1, "G": 2, "💎": 3})
    assert model.terminal_value.tolist() == [1, 0, 2, 3]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["...", "..", "..G"], r"row 1 \('..'\) has length 2, but row 0 has 3"),
        (["...", ".?G"], r"row 1 .* '\?' in column 1"),
        (["S  #", "#  G"], "a space is not a cell"),
        (["S. #", "#. G"], "row 0 .* a space is not a cell"),
        ("", "no open cell"),
        (["##"], "no open cell"),
        ([[0, 1]], "rows of text"),
        ({"..": 1}, "rows of text"),
        (None, "rows of text"),
    ],
)
def test_a_bad_map_names_the_cause(typed, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        Model.from_preset("gridworld", map=typed)
    assert raised.value.field == "model.parameters.map"


def test_a_map_may_be_all_terminal():
    assert_values(Model.from_preset("gridworld", map="GX"), [1, -1])
