"""The Q-values of four pairs that share a row, which read each probability and successor once."""

from bellwright.core.arrays import FloatArray
from bellwright.core.jit.decorators import inlined, unsigned
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import get_probability, get_reward, get_successor, locate_row

Block = tuple[int, int, int, int]


@inlined
def list_block_pairs(first: int, stride: int) -> Block:
    return first, first + stride, first + unsigned(2) * stride, first + unsigned(3) * stride


@inlined
def has_one_row(mdp: SparseMDP, pairs: Block) -> bool:
    """The MDP must have shared rows."""
    row = mdp.pair_row[pairs[0]]
    return bool(row == mdp.pair_row[pairs[1]] and row == mdp.pair_row[pairs[2]] and row == mdp.pair_row[pairs[3]])


@inlined
def compute_block_q_values(mdp: SparseMDP, pairs: Block, values: FloatArray) -> tuple[float, float, float, float]:
    """Return the Q-values of `pairs`, for which `has_one_row` must hold."""
    row = locate_row(mdp, pairs[0])
    second_offset = unsigned(mdp.pair_offset[pairs[1]])
    third_offset = unsigned(mdp.pair_offset[pairs[2]])
    fourth_offset = unsigned(mdp.pair_offset[pairs[3]])
    first = second = third = fourth = 0.0
    for entry in range(row.length):
        probability = get_probability(mdp, row, entry)
        successor = get_successor(mdp, row, entry) - row.offset
        first += probability * values[successor + row.offset]
        second += probability * values[successor + second_offset]
        third += probability * values[successor + third_offset]
        fourth += probability * values[successor + fourth_offset]
    return (
        get_reward(mdp, pairs[0]) + mdp.discount * first,
        get_reward(mdp, pairs[1]) + mdp.discount * second,
        get_reward(mdp, pairs[2]) + mdp.discount * third,
        get_reward(mdp, pairs[3]) + mdp.discount * fourth,
    )
