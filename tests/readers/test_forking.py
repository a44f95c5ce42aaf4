"""The CSV reader in a forked process, where the parent's Polars threads no longer exist."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
import pytest
from bellwright import InvalidInputError, LimitError, Limits, Model

TEXT = b"state,action,next_state,probability,reward\\na,go,b,1,3\\nb,go,a,1,4"

def read_rewards(text, limits=Limits()):
    model = Model.from_csv(text, limits=limits)
    assert not model.probability.flags.writeable
    return model.states.names, model.reward.tolist()

{parent_statement}
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(read_rewards, [TEXT]).get(120) == (["a", "b"], [3, 4])
    with pytest.raises(InvalidInputError, match="line 3, column reward") as raised:
        pool.apply_async(read_rewards, [TEXT + b"x"]).get(120)
    assert raised.value.field == "model.reward"
    with pytest.raises(LimitError) as raised:
        pool.apply_async(read_rewards, [TEXT, Limits(max_states=1)]).get(120)
    assert raised.value.limit == "max_states"
"""


@pytest.mark.parametrize("parent_statement", ["read_rewards(TEXT)", "import polars; polars.read_csv(TEXT)"])
def test_from_csv_works_after_a_fork(parent_statement):
    script = SCRIPT.format(parent_statement=parent_statement)
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
