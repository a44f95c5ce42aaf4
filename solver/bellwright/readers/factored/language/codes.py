"""The nodes that convert between a variable's values and its codes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bellwright.core.space import Space, Variable
from bellwright.readers.factored.language.budget import ENTRIES_PER_STEP
from bellwright.readers.factored.language.causes import describe_domain
from bellwright.readers.factored.language.distributions import Bernoulli, Draw
from bellwright.readers.factored.language.draws import add_draw
from bellwright.readers.factored.language.emitter import Emitter
from bellwright.readers.factored.language.encoding import Encoder, Target
from bellwright.readers.factored.language.expressions import Location, Node, Reads
from bellwright.readers.factored.language.messages import build_formula_error, locate_key
from bellwright.readers.factored.language.scope import Scope, normalize_name
from bellwright.readers.factored.language.values import Name, Table, Value, Vector, describe_type, get_length

# Encoding a table makes about this many passes over it.
_PASSES_PER_TABLE = 8


class BoundVariable(NamedTuple):
    variable: Variable
    encoder: Encoder
    codes: Sequence[Node]
    """A leaf per scalar component."""


def bind_variables(scope: Scope, space: Space, reads: Reads) -> dict[str, BoundVariable]:
    """Create the leaves of the states or of the actions, and give each variable its value in `scope`."""
    emitter = scope.emitter
    environment = scope.environment
    operation = "variable" if reads == Reads.VARIABLES else "decision"
    bound = {}
    for variable in space.variables:
        domain = variable.domain
        location = locate_key(f"model.{operation}s.{variable.name}")
        encoder = Encoder(domain, environment.name_numbers)
        codes = [emitter.graph.add_code_leaf(operation, reads, domain.count) for _ in range(variable.component_count)]
        items = [_decode_code(emitter, encoder, code, location) for code in codes]
        identifier = normalize_name(variable.name)
        environment.values[identifier] = items[0] if variable.size is None else emitter.build_vector(items, location)
        if encoder.has_names and domain.values is not None:
            environment.domain_names[identifier] = dict.fromkeys(domain.values)
        bound[variable.name] = BoundVariable(variable, encoder, codes)
    return bound


def encode_value(
    emitter: Emitter, variable: Variable, encoder: Encoder, value: Value, location: Location, *, is_decision: bool
) -> list[Node]:
    """Return each component's code, which fails outside the domain. For a state on a grid it is a real position."""
    if variable.size is None:
        return [_encode_scalar(emitter, Target(variable.name, encoder, is_decision), value, location)]
    if not isinstance(value, Vector | Table) or get_length(value) != variable.size:
        predicate = f"is {describe_type(value)}, but {variable.name} is a list of length {variable.size}"
        hint = "Give one value per entry. `+` joins lists; to add them, write `[x + y for x, y in zip(a, b)]`."
        raise build_formula_error(location, predicate, hint)
    return [
        _encode_scalar(emitter, Target(f"{variable.name}[{index}]", encoder, is_decision), item, location)
        for index, item in enumerate(emitter.list_items(value, location))
    ]


def interpolate_position(emitter: Emitter, name: str, position: Node, location: Location) -> Node:
    """Return the code below `position` or the one above, at random, so that its mean is `position`."""
    if position.is_integer:
        return position
    code = emitter.apply("floor", location, position)
    fraction = emitter.apply("fraction", location, position)
    if fraction.is_constant and not fraction.payload:
        return code
    return emitter.apply("add", location, code, add_draw(emitter, Draw(name, Bernoulli()), [fraction], location))


def _decode_code(emitter: Emitter, encoder: Encoder, code: Node, location: Location) -> Value:
    domain = encoder.domain
    if domain.values is None:
        return emitter.apply("add", location, code, emitter.graph.add_constant(domain.minimum))
    node = emitter.look_up_entry(encoder.numbers, code, domain.values.dtype != np.float64, location)
    return Name(node) if encoder.has_names else node


def _encode_scalar(emitter: Emitter, target: Target, value: Value, location: Location) -> Node:
    encoder = target.encoder
    domain = encoder.domain
    node = value.node if isinstance(value, Name) else value
    if not isinstance(node, Node) or isinstance(value, Name) != encoder.has_names:
        predicate = f"gives {target.name} {describe_type(value)}"
        raise build_formula_error(location, predicate, f"It takes one value of its domain: {describe_domain(encoder)}.")
    if (
        domain.values is None
        and node.is_integer
        and domain.minimum <= node.low <= node.high < domain.minimum + domain.count
    ):
        return emitter.apply("subtract", location, node, emitter.graph.add_constant(domain.minimum))
    is_interpolated = domain.is_grid and not target.is_decision
    if node.operation == "lookup":
        # A table of the domain's own values, such as a decision on the same grid, needs no check and no draw.
        values = node.payload.values
        emitter.add_steps(_PASSES_PER_TABLE * len(values) // ENTRIES_PER_STEP, location)
        codes = encoder.compute_positions(values) if is_interpolated else encoder.compute_codes(values)
        if np.array_equal(codes, np.arange(len(codes))):
            return node.operands[0]
        if (np.floor(codes) == codes).all():
            return emitter.look_up_entry(codes, node.operands[0], True, location)
    return emitter.apply("locate" if is_interpolated else "encode", location, node, payload=target)
