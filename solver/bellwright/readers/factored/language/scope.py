"""The names of a model: what each is, its value, and what that value reads."""

import keyword
import math
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from bellwright.core.errors import InvalidInputError, quote_value
from bellwright.core.input_values import describe_value
from bellwright.readers.factored.language.budget import MAX_NAME_LENGTH
from bellwright.readers.factored.language.draws import DrawFactory
from bellwright.readers.factored.language.emitter import Emitter
from bellwright.readers.factored.language.expressions import Location, Node, Reads
from bellwright.readers.factored.language.functions import DISTRIBUTIONS, FUNCTIONS
from bellwright.readers.factored.language.graph import Graph
from bellwright.readers.factored.language.lowering import Environment, lower_formula
from bellwright.readers.factored.language.messages import (
    build_formula_error,
    build_key_error,
    format_list,
    suggest_alternative,
)
from bellwright.readers.factored.language.syntax import Formula, build_depth_error, parse_formula
from bellwright.readers.factored.language.values import FilteredVector, Name, Table, Value, Vector

EVERYTHING = Reads.STAGE | Reads.VARIABLES | Reads.DECISIONS | Reads.DRAWS
# Above every horizon.
_STAGE_COUNT = 2**32
_NOUNS = {
    "parameters": "a parameter",
    "variables": "a variable",
    "decisions": "a decision",
    "random": "a draw",
    "definitions": "a definition",
    "stage": "the step of a horizon",
    "pi": "a built-in constant",
}
_SOURCE_SECTIONS = {
    Reads.DRAWS: "random",
    Reads.DECISIONS: "decisions",
    Reads.STAGE: "stage",
    Reads.VARIABLES: "variables",
}
_NAME_HINTS = {
    "true": "Write `True` or 1.",
    "false": "Write `False` or 0.",
    "e": "Write `exp(1)`, or declare it.",
    "inf": "Every value must be finite. Exclude an action with `feasible`.",
}


def read_object(value: Any, key: str, content: str) -> Mapping[Any, Any]:
    """Return the JSON object at `key`, which is empty for None. `content` describes it for an error."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise build_key_error(key, f"is {describe_value(value)}", f"Give an object {content}.")
    return value


def check_keys(value: Mapping[Any, Any], known_keys: Mapping[str, Any] | tuple[str, ...], key: str, noun: str) -> None:
    for name in value:
        if name not in known_keys:
            hint = suggest_alternative(name, known_keys, f"{noun}s")
            raise build_key_error(key, f"has the unknown {noun} {quote_value(name)}", hint)


def normalize_name(name: str) -> str:
    """Return the identifier as Python's parser reads it."""
    return unicodedata.normalize("NFKC", name)


class Scope:
    """Definitions and draws are lowered when a formula first needs them."""

    def __init__(self) -> None:
        self.emitter = Emitter(Graph())
        graph = self.emitter.graph
        self.stage = graph.add_code_leaf("stage", Reads.STAGE, _STAGE_COUNT)
        self.environment = Environment({"stage": self.stage, "pi": graph.add_constant(math.pi)}, {}, {})
        self.draws = DrawFactory(self.emitter, self.environment.name_numbers)
        self._sections = {"stage": "stage", "pi": "pi"}
        self._formulas: dict[str, Formula] = {}

    def declare_name(self, name: Any, section: str) -> str:
        """Return the identifier of a new name. Raises InvalidInputError if it is taken, or is no identifier."""
        key = f"model.{section}"
        self.emitter.add_steps(1, Location(key, "", 0, 0))
        if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH or not name.isidentifier():
            hint = f"A name has up to {MAX_NAME_LENGTH} letters, digits and underscores, and no digit first."
            raise build_key_error(key, f"has the invalid name {quote_value(name)}", hint)
        identifier = normalize_name(name)
        if keyword.iskeyword(identifier):
            example = "arrival_rate" if identifier == "lambda" else f"{identifier}_"
            predicate = f"has the name {quote_value(name)}, a keyword of Python, which a formula cannot read"
            raise build_key_error(f"{key}.{name}", predicate, f"Use another name, such as `{example}`.")
        if identifier in self._sections:
            predicate = f"has the name {quote_value(name)}, which is already {_NOUNS[self._sections[identifier]]}"
            raise build_key_error(f"{key}.{name}", predicate, "Use another name.")
        self._sections[identifier] = section
        return identifier

    def add_quoted_name(self, name: str) -> None:
        numbers = self.environment.name_numbers
        numbers.setdefault(name, len(numbers))

    def add_formula(self, name: Any, source: Any, section: str) -> None:
        """Declare an entry of `definitions` or `random`."""
        identifier = self.declare_name(name, section)
        formula = parse_formula(source, f"model.{section}.{name}", self.emitter.budget)
        if section == "random" and formula.distribution is None and (formula.tree is not None or formula.items):
            hint = "Call one, such as `poisson(4)`, or move the formula to `definitions`."
            raise build_formula_error(formula.location, "is not a distribution", hint)
        if section != "random":
            _check_no_distribution(formula)
        for outcome_name in formula.outcome_names:
            self.add_quoted_name(outcome_name)
        self._formulas[identifier] = formula

    def lower_entries(self) -> None:
        """Lower every definition and draw, so that the unused ones are checked too."""
        for name in self._formulas:
            self._resolve_name(name)

    def lower_source(
        self, source: Any, key: str, allowed: Reads = EVERYTHING, emitter: Emitter | None = None
    ) -> tuple[Value, Location]:
        """Return the value and the location of a formula, which may read only `allowed`.

        After `lower_entries`, a call with an `emitter` of its own does not modify the scope.
        """
        emitter = emitter or self.emitter
        formula = parse_formula(source, key, emitter.budget)
        _check_no_distribution(formula)
        for name in self._iterate_pending(formula):
            self._resolve_name(name)
        value = lower_formula(emitter, formula, self.environment)
        if forbidden := _collect_reads(value) & ~allowed:
            raise self._build_reads_error(formula, forbidden, allowed)
        return value, formula.location

    def _iterate_pending(self, formula: Formula) -> Iterator[str]:
        """Check the formula's names, and yield the definitions and draws among them that have no value yet."""
        environment = self.environment
        for name, location in formula.references.items():
            if name in environment.values:
                continue
            if name not in self._sections:
                raise build_formula_error(location, "is not a known name", self._suggest_name(name))
            if name not in self._formulas:
                predicate = f"is {_NOUNS[self._sections[name]]}, and a domain depends on it"
                hint = "A domain may read only parameters. Restrict combinations with `valid` or `feasible`."
                raise build_formula_error(location, predicate, hint)
            yield name
        for name, location in formula.quoted_names.items():
            if name not in environment.name_numbers:
                hint = suggest_alternative(name, environment.name_numbers, "names in domains")
                if name in self._sections:
                    hint = f"To read {_NOUNS[self._sections[name]]}, remove the quotes."
                raise build_formula_error(location, "is a quoted name that is in no domain", hint)

    def _resolve_name(self, root: str) -> None:
        """Lower an entry after those that it reads. A loop, since a chain of definitions may be long."""
        values = self.environment.values
        path = {} if root in values else {root: self._iterate_pending(self._formulas[root])}
        while path:
            name, pending = path.popitem()
            formula = self._formulas[name]
            if (dependency := next(pending, None)) is None:
                values[name] = self._lower_entry(name, formula)
                continue
            path[name] = pending
            if dependency in path:
                names = list(path)
                cycle = format_list([*names[names.index(dependency) :], dependency]).replace(", ", " -> ")
                hint = "A definition or a draw cannot depend on itself. A value from the previous step is a variable."
                raise build_formula_error(formula.references[dependency], f"closes the cycle {cycle}", hint)
            path[dependency] = self._iterate_pending(self._formulas[dependency])

    def _lower_entry(self, name: str, formula: Formula) -> Value:
        value = lower_formula(self.emitter, formula, self.environment)
        if self._sections[name] != "random":
            return value
        try:
            return self.draws.instantiate_entry(name, value, formula.location)
        except RecursionError:
            raise build_depth_error(formula.location) from None

    def _suggest_name(self, name: str) -> str:
        if name in self.environment.name_numbers:
            return f"To mean the value of a domain, put it in quotes: {quote_value(name)}."
        if name in FUNCTIONS or name in DISTRIBUTIONS:
            return f"It is a function: call it as `{name}(...)`, or declare a parameter of this name."
        names = sorted(self._sections, key=lambda known: known in ("stage", "pi"))
        return _NAME_HINTS.get(name.lower()) or suggest_alternative(name, names, "known names")

    def _build_reads_error(self, formula: Formula, forbidden: Reads, allowed: Reads) -> InvalidInputError:
        kind = next(kind for kind in _SOURCE_SECTIONS if kind in forbidden)
        chain: list[str] = []
        inner = formula
        while not chain or self._sections[chain[-1]] != _SOURCE_SECTIONS[kind]:
            inner = self._formulas[chain[-1]] if chain else formula
            values = self.environment.values
            chain.append(next(name for name in inner.references if kind in _collect_reads(values[name])))
        noun = _NOUNS[_SOURCE_SECTIONS[kind]]
        predicate = f"is {noun}"
        if chain[1:]:
            predicate = f"reads {quote_value(chain[-1])}, {noun}, through {format_list(chain).replace(', ', ' -> ')}"
        readable = ["parameters", *(_SOURCE_SECTIONS[each] for each in reversed(_SOURCE_SECTIONS) if each in allowed)]
        hint = f"This formula may read only {', '.join(f'`{section}`' for section in readable)} and their definitions."
        if kind == Reads.STAGE and Reads.DECISIONS in allowed:
            hint = "A model with `events` runs in continuous time, and has no stages."
        return build_formula_error(formula.references[chain[0]], predicate, hint)


def _check_no_distribution(formula: Formula) -> None:
    if formula.distribution is not None:
        hint = "Move it to an entry of `random`, and use that entry's name here."
        raise build_formula_error(formula.distribution, "is a distribution outside `random`", hint)


def _collect_reads(root: Value) -> Reads:
    """Return all that the scalars of a value read. A list that is shared is visited once."""
    kinds = set()
    visited = set()
    stack = [root]
    while stack:
        value = stack.pop()
        if isinstance(value, Node):
            kinds.add(value.reads)
        elif value not in visited:
            visited.add(value)
            if isinstance(value, Vector):
                stack += value.items
            elif isinstance(value, FilteredVector):
                stack += [part for entry in value.entries for part in entry]
            elif isinstance(value, Name | Table):
                stack.append(value.node if isinstance(value, Name) else value.row)
    reads = Reads.NOTHING
    for kind in kinds:
        reads |= kind
    return reads
