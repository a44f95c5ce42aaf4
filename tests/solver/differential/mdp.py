"""The arrays of one test model, from which both the solver's input and the oracle's are derived."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bellwright import Model


@dataclass(eq=False)
class Mdp:
    """Rewards are maximized. Every state has every action, and a terminal state's are self-loops with reward 0."""

    transitions: sp.csr_array
    """The row of a pair is action * state_count + state."""
    rewards: np.ndarray
    """Indexed by [action, state]."""
    is_terminal: np.ndarray

    @property
    def action_count(self):
        return self.rewards.shape[0]

    @property
    def state_count(self):
        return self.rewards.shape[1]

    def get_action_matrix(self, action):
        return self.transitions[action * self.state_count : (action + 1) * self.state_count]

    def restrict_to_policy(self, policy):
        """The Markov chain of `policy`, as a model with one action."""
        states = np.arange(self.state_count)
        rows = policy * self.state_count + states
        return Mdp(self.transitions[rows], self.rewards[policy, states][None], self.is_terminal)

    def build_model(self, sign):
        """The solver's input, with rewards multiplied by `sign`."""
        rows = np.flatnonzero(np.tile(~self.is_terminal, self.action_count))
        actions, states = np.divmod(rows, self.state_count)
        rewards = sign * self.rewards.ravel()[rows]
        terminal_states = np.flatnonzero(self.is_terminal).tolist()
        return Model.from_pairs(states, actions, self.transitions[rows], rewards, terminal_states=terminal_states)


def stack_actions(matrices, rewards, is_terminal=None):
    """Builds a model from one square transition matrix per action."""
    transitions = sp.csr_array(sp.vstack(matrices, format="csr"))
    transitions.sum_duplicates()
    transitions.eliminate_zeros()
    if is_terminal is None:
        is_terminal = np.zeros(transitions.shape[1], bool)
    return Mdp(transitions, np.asarray(rewards, float), is_terminal)
