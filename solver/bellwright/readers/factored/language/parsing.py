"""From the keys of the factored form to a `Specification`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellwright.core.errors import quote_value
from bellwright.core.limits import Limits
from bellwright.core.space import Space
from bellwright.readers.factored.language import domains
from bellwright.readers.factored.language.codes import bind_variables, encode_value
from bellwright.readers.factored.language.dynamics import EVENT_READS, Dynamics, read_events, read_next
from bellwright.readers.factored.language.emitter import Emitter, require_number
from bellwright.readers.factored.language.encoding import Encoder
from bellwright.readers.factored.language.expressions import Node, Reads
from bellwright.readers.factored.language.graph import Graph
from bellwright.readers.factored.language.messages import build_key_error, locate_key
from bellwright.readers.factored.language.parameters import read_parameter
from bellwright.readers.factored.language.scope import EVERYTHING, Scope, check_keys, read_object
from bellwright.readers.factored.language.specification import Specification
from bellwright.readers.forms import FACTORED


def parse_model(fields: Mapping[str, Any], limits: Limits) -> Specification:
    """Return the specification of a factored model. A key that is absent from `fields` may also be None.

    Raises InvalidInputError, or FormulaError for a position in a formula, and LimitError for too many states.
    """
    given = {key: value for key, value in fields.items() if value is not None}
    check_keys(given, tuple(FACTORED.keys_by_name), "model", "key")
    has_events = "events" in given
    for key in ("random", "next"):
        if has_events and read_object(given.get(key), f"model.{key}", "or leave it out"):
            hint = "`events` takes the place of `random` and `next`: give each event its own `rate` and `next`."
            raise build_key_error(f"model.{key}", "cannot be combined with `events`", hint)
    with np.errstate(all="ignore"):
        scope = Scope()
        states, actions = _declare_names(scope, given, limits)
        variables = bind_variables(scope, states, Reads.VARIABLES)
        decisions = bind_variables(scope, actions, Reads.DECISIONS)
        scope.lower_entries()

        def lower_key(key: str, allowed: Reads, default: Node) -> Node:
            return require_number(*scope.lower_source(given[key], f"model.{key}", allowed)) if key in given else default

        zero = scope.emitter.zero
        one = scope.emitter.one
        step_reads = EVENT_READS if has_events else EVERYTHING
        valid = lower_key("valid", Reads.VARIABLES, one)
        feasible = lower_key("feasible", step_reads & ~Reads.DRAWS, one)
        if has_events:
            dynamics = read_events(scope, given["events"], variables)
        else:
            dynamics = read_next(scope, given.get("next"), variables)
        reward = lower_key("reward", step_reads, zero)
        for lump_reward in dynamics.lump_rewards:
            reward = scope.emitter.apply("add", locate_key("model.events"), reward, lump_reward)
        specification = Specification(
            states=states,
            actions=actions,
            variable_codes=tuple(code for bound in variables.values() for code in bound.codes),
            decision_codes=tuple(code for bound in decisions.values() for code in bound.codes),
            stage=scope.stage,
            valid=valid,
            feasible=_split_conjunction(feasible),
            terminal=lower_key("terminal", Reads.VARIABLES, zero),
            terminal_value=lower_key("terminal_value", Reads.VARIABLES, zero),
            final_value=lower_key("final_value", Reads.VARIABLES, zero) if "final_value" in given else None,
            reward=reward,
            next_codes=dynamics.next_codes,
            exit_rate=dynamics.exit_rate,
            graph=scope.emitter.graph,
            scope=scope,
            random_values=(*scope.draws.random_values, *dynamics.random_values),
        )
    _check_rewards(given, dynamics, specification.terminal_value)
    return specification


def parse_policy(specification: Specification, formulas: Mapping[str, Any]) -> tuple[Node, ...]:
    """Return the code of each scalar component of the decisions, which fails outside its domain.

    `formulas` maps each decision to a formula of the parameters, the variables and `stage`. The specification is not
    modified. Raises InvalidInputError, whose field is "policy" or "policy.NAME".
    """
    decisions = {variable.name: variable for variable in specification.actions.variables}
    check_keys(
        read_object(formulas, "policy", "from each decision's name to a formula"), decisions, "policy", "decision"
    )
    scope = specification.scope
    emitter = Emitter(Graph(specification.graph))
    codes = []
    with np.errstate(all="ignore"):
        for name, variable in decisions.items():
            if name not in formulas:
                raise build_key_error("policy", f"has no formula for the decision {quote_value(name)}", "Add one.")
            value, location = scope.lower_source(
                formulas[name], f"policy.{name}", Reads.VARIABLES | Reads.STAGE, emitter
            )
            encoder = Encoder(variable.domain, scope.environment.name_numbers)
            codes += encode_value(emitter, variable, encoder, value, location, is_decision=True)
    return tuple(codes)


def _declare_names(scope: Scope, given: Mapping[str, Any], limits: Limits) -> tuple[Space, Space]:
    """Declare every name of the model, and return the boxes of the states and of the actions."""
    for name, value in read_object(given.get("parameters"), "model.parameters", "from names to numbers").items():
        identifier = scope.declare_name(name, "parameters")
        scope.environment.values[identifier] = read_parameter(scope.emitter, value, f"model.parameters.{name}")
    sections = {
        section: read_object(given.get(section), f"model.{section}", "from names to domains")
        for section in ("variables", "decisions")
    }
    if not sections["variables"]:
        hint = 'Give at least one, such as {"stock": {"min": 0, "max": 20}}.'
        raise build_key_error("model.variables", "has no variable", hint)
    for section, sources in sections.items():
        for name, source in sources.items():
            scope.declare_name(name, section)
            domains.declare_quoted_names(scope, source, f"model.{section}.{name}")
    for section in ("random", "definitions"):
        for name, source in read_object(given.get(section), f"model.{section}", "from names to formulas").items():
            scope.add_formula(name, source, section)
    variables, decisions = (
        [domains.read_declaration(scope, name, source, f"model.{section}.{name}") for name, source in sources.items()]
        for section, sources in sections.items()
    )
    domains.check_state_box(variables, limits, "valid" in given)
    domains.check_action_box(decisions)
    return domains.build_space(scope, variables), domains.build_space(scope, decisions)


def _check_rewards(given: Mapping[str, Any], dynamics: Dynamics, terminal_value: Node) -> None:
    if not (dynamics.lump_rewards or given.keys() & {"reward", "terminal_value", "final_value"}):
        raise build_key_error("model.reward", "is missing", "Give a formula for the reward, or the cost, of a step.")
    if "terminal" not in given and not (terminal_value.is_constant and terminal_value.payload == 0):
        hint = "Add `terminal`, a formula for which states end the process. The value after a horizon is `final_value`."
        raise build_key_error("model.terminal_value", "has no effect without `terminal`", hint)


def _split_conjunction(root: Node) -> tuple[Node, ...]:
    """Return the operands of the outermost `and` from left to right, without repeats or the constant true."""
    conditions = []
    visited = set()
    stack = [root]
    while stack:
        if (node := stack.pop()) not in visited:
            visited.add(node)
            if node.operation == "and":
                stack += reversed(node.operands)
            elif not (node.is_constant and node.payload):
                conditions.append(node)
    return tuple(conditions)
