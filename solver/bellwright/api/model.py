"""`Model` and its public constructors."""

from typing import Any

# Imported for its fork handler, which must be registered before the process forks.
import bellwright.readers.forking  # noqa: F401
from bellwright.core.limits import NO_LIMITS, Limits
from bellwright.core.model import DEFAULT_LAYOUT, Layout, ModelData, Source
from bellwright.presets import build_preset
from bellwright.readers.forms import DENSE, FACTORED, SPARSE, TABLE
from bellwright.readers.npz import read_npz
from bellwright.readers.ownership import get_ownership


class Model(ModelData):
    """A finite Markov decision process with S states and A actions. Build one with a `from_*` constructor.

    These rules hold for every constructor:

    - Repeated outcomes add up. A row whose sum is within 1e-5 of 1 is rescaled.
    - An absent or all-zero row is an unavailable action. So is a reward of -inf when maximizing, or inf when
      minimizing.
    - `terminal_states` is a list of labels, a boolean mask of shape (S,), or "infer" for every state without rows.
      The rows of a listed state are ignored. Outside the dense form, a state that is reached and has no rows must be
      declared terminal.
    - Two names that differ only in case, spacing or Unicode form are an error, unless `states` or `actions` lists both.
    """

    @staticmethod
    def from_dense(
        P: Any,
        R: Any = None,
        *,
        entry_rewards: Any = None,
        durations: Any = None,
        layout: Layout = DEFAULT_LAYOUT,
        states: Any = None,
        actions: Any = None,
        terminal_states: Any = None,
        limits: Limits = NO_LIMITS,
    ) -> "Model":
        """Build a model from a tensor of transition probabilities. A state whose rows are all zero is terminal.

        Args:
            P: The probabilities, of shape (A, S, S) in the default layout; or a list of A SciPy matrices of shape
                (S, S). Errors call it `transitions`.
            R: The rewards, of shape (S,), (S, A) or that of `P`. With shape (S,), a terminal state's value is its
                reward. Errors call it `rewards`. Required unless `entry_rewards` is given.
            entry_rewards: Shape (S,): the reward for entering each state, in addition to `R`.
            durations: Shape (S, A): the positive time that each pair's transition takes. Its reward comes at the start.
            layout: The order of the axes of `P`, and of `R` if it has three. It is never inferred.
            states: S names.
            actions: A names.
            terminal_states: Further terminal states; see `Model`.
            limits: The maximum size of the model.

        Raises:
            InvalidInputError: If a shape, probability, reward or name is invalid.
            LimitError: If the model exceeds `limits`.
        """
        data = DENSE.reader(
            transitions=P,
            rewards=R,
            entry_rewards=entry_rewards,
            durations=durations,
            layout=layout,
            states=states,
            actions=actions,
            terminal_states=terminal_states,
            limits=limits,
        )
        return _wrap_data(data)

    @staticmethod
    def from_table(
        table: Any, *, states: Any = None, actions: Any = None, terminal_states: Any = None, limits: Limits = NO_LIMITS
    ) -> "Model":
        """Build a model from outcomes by state and action, such as Gymnasium's `env.unwrapped.P`.

        Args:
            table: `table[state][action]` is a list of `(probability, next_state, reward)` or
                `(probability, next_state, reward, terminated)`. Each level is a mapping or a list. A state with an
                empty entry is terminal.
            states: Every state's name, in order. By default integer keys are sorted, and names keep their order.
            actions: Every action's name, likewise.
            terminal_states: See `Model`.
            limits: The maximum size of the model.

        Raises:
            InvalidInputError: If a key or an outcome is invalid, or a reached state has no rows and is not terminal.
            LimitError: If the model exceeds `limits`.
        """
        return _wrap_data(
            TABLE.reader(table=table, states=states, actions=actions, terminal_states=terminal_states, limits=limits)
        )

    @staticmethod
    def from_pairs(
        state: Any,
        action: Any,
        transitions: Any,
        rewards: Any,
        *,
        durations: Any = None,
        states: Any = None,
        actions: Any = None,
        terminal_states: Any = None,
        limits: Limits = NO_LIMITS,
        copy: bool = True,
    ) -> "Model":
        """Build a model from a matrix with a row for each of L state-action pairs, in any order.

        Args:
            state: Shape (L,): each row's state, as an index or a name.
            action: Shape (L,): each row's action, likewise.
            transitions: A SciPy matrix or an array of shape (L, S): the probability of each next state.
            rewards: Shape (L,): each row's expected reward.
            durations: Shape (L,): the positive time that each row's transition takes.
            states: S names.
            actions: A names, or the number A.
            terminal_states: See `Model`.
            limits: The maximum size of the model.
            copy: If false, the model shares the arrays that need no change, and makes them read-only for the caller.

        Raises:
            InvalidInputError: If a shape, value or label is invalid, a pair has two rows, or a reached state has no
                rows and is not terminal.
            LimitError: If the model exceeds `limits`.
        """
        from bellwright.readers.sparse import read_pairs  # Deferred, because it loads Numba.

        data = read_pairs(
            state,
            action,
            transitions,
            rewards,
            durations=durations,
            states=states,
            actions=actions,
            terminal_states=terminal_states,
            limits=limits,
            ownership=get_ownership(copy),
        )
        return _wrap_data(data)

    @staticmethod
    def from_sparse(
        state: Any,
        action: Any,
        next_state: Any,
        probability: Any = None,
        reward: Any = None,
        *,
        stage: Any = None,
        duration: Any = None,
        rate: Any = None,
        reward_rate: Any = None,
        indptr: Any = None,
        terminated: Any = None,
        terminal_values: Any = None,
        entry_rewards: Any = None,
        states: Any = None,
        actions: Any = None,
        terminal_states: Any = None,
        limits: Limits = NO_LIMITS,
        copy: bool = True,
    ) -> "Model":
        """Build a model from columns with an entry for each of N transitions, in any order.

        Args:
            state: Shape (N,): each transition's state, as an index or a name.
            action: Shape (N,): its action, likewise.
            next_state: Shape (N,): its next state, likewise.
            probability: Shape (N,). Required unless `rate` is given.
            reward: Shape (N,). With `rate`, the lump reward at the jump. Required unless `reward_rate` is given.
            stage: Shape (N,): the step, from 0, to which the transition applies. The model then needs a horizon.
            duration: Shape (N,): the positive time that the transition takes. Its reward comes at the start.
            rate: Shape (N,): in place of `probability`, the transition's rate in continuous time.
            reward_rate: Shape (N,): with `rate`, the reward per unit of time. It is equal in all rows of a pair.
            indptr: CSR offsets of shape (L + 1,) for L state-action pairs: pair i has the transitions from
                `indptr[i]` up to `indptr[i + 1]`. `state`, `action`, `reward`, `stage`, `duration` and `reward_rate`
                then have shape (L,).
            terminated: Shape (N,): whether the process ends after the transition.
            terminal_values: Shape (S,): each state's value if it is terminal. Defaults to 0.
            entry_rewards: Shape (S,): the reward for entering each state, in addition to `reward`.
            states: S names, or the number S. Integers in the columns are indices, unless a name is an integer.
            actions: A names, or the number A, likewise.
            terminal_states: See `Model`.
            limits: The maximum size of the model.
            copy: If false, the model shares the arrays that need no change, and makes them read-only for the caller.

        Raises:
            InvalidInputError: If a length, value or label is invalid, or a reached state has no rows and is not
                terminal.
            LimitError: If the model exceeds `limits`.
        """
        data = SPARSE.reader(
            state=state,
            action=action,
            next_state=next_state,
            probability=probability,
            reward=reward,
            stage=stage,
            duration=duration,
            rate=rate,
            reward_rate=reward_rate,
            indptr=indptr,
            terminated=terminated,
            terminal_values=terminal_values,
            entry_rewards=entry_rewards,
            states=states,
            actions=actions,
            terminal_states=terminal_states,
            limits=limits,
            ownership=get_ownership(copy),
        )
        return _wrap_data(data)

    @staticmethod
    def from_csv(
        source: Source,
        *,
        states: Any = None,
        actions: Any = None,
        terminal_states: Any = None,
        limits: Limits = NO_LIMITS,
    ) -> "Model":
        """Build a model from a UTF-8 CSV file with a row per transition.

        The header names the columns `state`, `action`, `next_state`, `probability`, `reward` and, optionally,
        `terminated`. `stage`, `duration`, `rate` and `reward_rate` are as in `from_sparse`. The separator and the
        decimal mark are detected.

        Args:
            source: A path, the file's content as bytes, or an open file.
            states: Every state's name, in order. By default integer labels are sorted, and names keep their order.
            actions: Every action's name, likewise.
            terminal_states: See `Model`.
            limits: The maximum size of the model. Every line counts as a transition.

        Raises:
            UnreadableError: If the file cannot be opened, is not UTF-8, has no header or has an unbalanced quote.
            InvalidInputError: If a heading, a cell or the model is invalid. A cell is named by line and column.
            LimitError: If the model exceeds `limits`.
        """
        from bellwright.readers.csv import read_csv  # Deferred, because it loads Numba and Polars.

        return _wrap_data(
            read_csv(source, states=states, actions=actions, terminal_states=terminal_states, limits=limits)
        )

    @staticmethod
    def from_npz(
        source: Source,
        *,
        states: Any = None,
        actions: Any = None,
        terminal_states: Any = None,
        layout: Layout | None = None,
        limits: Limits = NO_LIMITS,
    ) -> "Model":
        """Build a model from an npz file that holds the dense or the sparse form. Nothing is unpickled.

        The arrays have the names and shapes of the arguments of `from_sparse`, or of `from_dense` with `transitions`
        for `P` and `rewards` for `R`.

        Args:
            source: A path, the file's content as bytes, or an open file.
            states: S names, if the file has none.
            actions: A names, if the file has none.
            terminal_states: A list or a mask, if the file has none; or "infer", which adds to the file's list.
            layout: The order of a dense tensor's axes, if the file has none.
            limits: The maximum size of the model, checked against the arrays' headers before they are loaded.

        Raises:
            UnreadableError: If the file cannot be opened, is not an npz file or is corrupt.
            InvalidInputError: If an array is unknown, missing, invalid or also given as an argument.
            LimitError: If the model exceeds `limits`.
        """
        data = read_npz(
            source, states=states, actions=actions, terminal_states=terminal_states, layout=layout, limits=limits
        )
        return _wrap_data(data)

    @staticmethod
    def from_formulas(*, limits: Limits = NO_LIMITS, **model: Any) -> "Model":
        """Build a model from variables and formulas, which are parsed as data and never run as Python.

        Args:
            limits: The maximum size of the model.
            **model: The keys of the factored form: `parameters`, `variables`, `valid`, `decisions`, `feasible`,
                `random`, `definitions`, `next`, `events`, `reward`, `terminal`, `terminal_value` and `final_value`.

        Raises:
            InvalidInputError: If a key or a formula is invalid, or a formula fails where its value is used. One that
                reads `stage` is evaluated for the later stages when the model is solved.
            LimitError: If the model exceeds `limits`.
        """
        return _wrap_data(FACTORED.reader(**model, limits=limits))

    @staticmethod
    def from_preset(name: str, /, **parameters: Any) -> "Model":
        """Build one of the models that come with the package. Its default options apply when it is solved.

        Args:
            name: A key of `bellwright.presets.PRESETS`, such as "gambler".
            **parameters: The preset's parameters, each of which has a default.

        Raises:
            InvalidInputError: If `name` or a parameter is unknown, or a value is invalid.
            LimitError: If the model would have more than 2**31 - 2 states or transitions.
        """
        return _wrap_data(build_preset(name, parameters))


def _wrap_data(data: ModelData) -> Model:
    return Model(**vars(data))
