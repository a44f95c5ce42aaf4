"""Reads how the state changes: `next` in discrete time, or `events` in continuous time."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bellwright.core.errors import quote_value
from bellwright.readers.factored.language.budget import MAX_NAME_LENGTH
from bellwright.readers.factored.language.codes import BoundVariable, encode_value, interpolate_position
from bellwright.readers.factored.language.distributions import Draw, NextEvent
from bellwright.readers.factored.language.draws import add_draw
from bellwright.readers.factored.language.emitter import require_number
from bellwright.readers.factored.language.expressions import Node, Reads
from bellwright.readers.factored.language.messages import build_key_error, locate_key
from bellwright.readers.factored.language.scope import EVERYTHING, Scope, check_keys, read_object
from bellwright.readers.factored.language.values import RandomValue

EVENT_READS = Reads.VARIABLES | Reads.DECISIONS
_EVENT_KEYS = ("rate", "next", "reward")


class Dynamics(NamedTuple):
    next_codes: tuple[Node, ...]
    exit_rate: Node | None = None
    lump_rewards: tuple[Node, ...] = ()
    """Per event that has a reward, that reward times its rate."""
    random_values: tuple[RandomValue, ...] = ()


def read_next(scope: Scope, source: Any, variables: Mapping[str, BoundVariable]) -> Dynamics:
    key = "model.next"
    if source is None:
        raise build_key_error(key, "is missing", "Give a formula for every variable, or `events` for continuous time.")
    positions = _read_positions(scope, source, key, variables, EVERYTHING)
    for name, bound in variables.items():
        if name not in positions and bound.codes:
            hint = f'Every variable needs one. If it does not change, add "{name}": "{name}".'
            raise build_key_error(key, f"has no formula for the variable {quote_value(name)}", hint)
    codes = [
        interpolate_position(scope.emitter, name, position, locate_key(f"{key}.{name}"))
        for name in variables
        for position in positions.get(name, ())
    ]
    return Dynamics(tuple(codes))


def read_events(scope: Scope, source: Any, variables: Mapping[str, BoundVariable]) -> Dynamics:
    emitter = scope.emitter
    location = locate_key("model.events")
    events = read_object(source, location.key, "from each event's name to its `rate`, `next` and `reward`")
    if not events:
        raise build_key_error(location.key, "is empty", "Give at least one event.")
    rates = []
    changes = []
    lump_rewards = []
    exit_rate = emitter.zero
    for name, event_source in events.items():
        if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH or not name.isprintable():
            hint = f"An event's name is text of up to {MAX_NAME_LENGTH} characters."
            raise build_key_error(location.key, f"has the invalid name {quote_value(name)}", hint)
        key = f"{location.key}.{name}"
        event = read_object(event_source, key, "with `rate`, and optionally `next` and `reward`")
        check_keys(event, _EVENT_KEYS, key, "key")
        if event.get("rate") is None:
            raise build_key_error(key, "lacks `rate`", "Give a formula for how often it happens per unit of time.")
        value, rate_location = scope.lower_source(event["rate"], f"{key}.rate", EVENT_READS)
        rate = emitter.apply("check_rate", rate_location, require_number(value, rate_location))
        rates.append(rate)
        exit_rate = emitter.apply("add", location, exit_rate, rate)
        changes.append(_read_positions(scope, event.get("next"), f"{key}.next", variables, EVENT_READS))
        if event.get("reward") is not None:
            value, reward_location = scope.lower_source(event["reward"], f"{key}.reward", EVENT_READS)
            lump = require_number(value, reward_location)
            term = emitter.apply("multiply", reward_location, rate, lump)
            lump_rewards.append(emitter.apply("where", location, rate, term, emitter.zero) if lump.may_fail else term)
    event_index = add_draw(emitter, Draw("event", NextEvent()), rates, location)
    codes = []
    for name, bound in variables.items():
        for index, code in enumerate(bound.codes):
            emitter.add_steps(len(changes), location)
            options = [change.get(name, bound.codes)[index] for change in changes]
            is_constant = all(option is code for option in options)
            position = code if is_constant else emitter.apply("select", location, event_index, *options, code)
            codes.append(interpolate_position(emitter, name, position, location))
    shown_event = RandomValue("event", event_index, [*events, "none"])
    return Dynamics(tuple(codes), exit_rate, tuple(lump_rewards), (shown_event,))


def _read_positions(
    scope: Scope, source: Any, key: str, variables: Mapping[str, BoundVariable], allowed: Reads
) -> dict[str, list[Node]]:
    """Return the next code, or position on a grid, of each component of the variables that `source` has."""
    formulas = read_object(source, key, "from each variable's name to a formula")
    check_keys(formulas, variables, key, "variable")
    positions = {}
    for name, formula in formulas.items():
        variable, encoder, _ = variables[name]
        value, location = scope.lower_source(formula, f"{key}.{name}", allowed)
        positions[name] = encode_value(scope.emitter, variable, encoder, value, location, is_decision=False)
    return positions
