"""A factored model after parsing: all that the builder needs."""

from dataclasses import dataclass

from bellwright.core.space import Space
from bellwright.readers.factored.language.expressions import Node
from bellwright.readers.factored.language.graph import Graph
from bellwright.readers.factored.language.scope import Scope
from bellwright.readers.factored.language.values import RandomValue


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification:
    """Only `reward` and `next_codes` read draws. `valid` and the three terminal formulas read only variables."""

    states: Space
    """The whole box, before `valid`."""
    actions: Space
    variable_codes: tuple[Node, ...]
    """A "variable" leaf per scalar component of `states`, whose value is the component's code."""
    decision_codes: tuple[Node, ...]
    """A "decision" leaf per scalar component of `actions`, likewise."""
    stage: Node
    valid: Node
    feasible: tuple[Node, ...]
    """The operands of its outermost `and`. Each counts only where those before it hold."""
    terminal: Node
    terminal_value: Node
    final_value: Node | None
    reward: Node
    """With `exit_rate`, per unit of time, with the events' lump rewards included."""
    next_codes: tuple[Node, ...]
    """Per scalar component of `states`, its next code; NaN outside the domain. Interpolation on a grid, and which
    event comes next, are draws."""
    exit_rate: Node | None
    """With `events`, the sum of their rates. Where it is 0, `next_codes` are the present codes."""
    graph: Graph
    scope: Scope
    """The model's names, for the formulas of a policy."""
    random_values: tuple[RandomValue, ...]
    """The scalars of `random`, or the event, as error messages show them."""
