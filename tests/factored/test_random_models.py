import numpy as np
import pytest

from bellwright.core.errors import InvalidInputError
from bellwright.core.limits import NO_LIMITS
from bellwright.readers.factored.building import outcomes, work
from bellwright.readers.factored.reader import read_factored
from tests.factored.generators import generate_model
from tests.factored.interpreter import FormulaFailure, expand_model

HORIZON = 3


def build_stages(model):
    data = read_factored(**model, limits=NO_LIMITS)
    return [data] if data.iterate_stages is None else list(data.iterate_stages(HORIZON))[::-1]


def assert_equal_models(data, expected):
    states = np.repeat(np.arange(len(expected.states)), np.diff(data.pair_start))
    assert list(zip(states.tolist(), data.action.tolist(), strict=True)) == list(expected.pairs)
    terminal_values = [expected.terminal_values.get(state, 0) for state in range(len(expected.states))]
    assert data.terminal_value.tolist() == terminal_values
    rows = data.shared_rows
    for index, pair in enumerate(expected.pairs.values()):
        start, end, successor_start = rows.row_extent[rows.pair_row[index]].tolist()
        next_states = data.next_state[successor_start:][: end - start] + rows.pair_offset[index]
        assert next_states.tolist() == sorted(pair.transitions)
        probabilities = [pair.transitions[state] for state in next_states.tolist()]
        assert data.probability[start:end].tolist() == pytest.approx(probabilities, rel=1e-10, abs=0)
        assert data.reward[index] == pytest.approx(pair.reward, rel=1e-12, abs=1e-10 + data.reward_error)
        assert pair.exit_rate is None or data.exit_rate[index] == pytest.approx(pair.exit_rate)


@pytest.mark.parametrize("seed", range(120))
def test_the_built_model_equals_the_interpreted_one(seed, monkeypatch):
    if seed % 2:
        # Chunks of a few entries take these small models along the paths of large ones.
        monkeypatch.setattr(work, "_CHUNK_FLOAT_COUNT", 100)
        monkeypatch.setattr(outcomes, "_MAX_UNSHARED_KEYS", 0)
    model = generate_model(seed)
    try:
        expected = [expand_model(model, stage) for stage in range(HORIZON if "stage" in str(model) else 1)]
    except FormulaFailure:
        with pytest.raises(InvalidInputError, match=r" at \w+="):
            build_stages(model)
        return
    stages = build_stages(model)
    for stage, expansion in enumerate(expected):
        assert_equal_models(stages[min(stage, len(stages) - 1)], expansion)
