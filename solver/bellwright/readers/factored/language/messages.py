"""The parts that the language's error messages share."""

from collections.abc import Collection, Iterable
from itertools import islice

from bellwright.core.errors import FormulaError, InvalidInputError, quote_value, suggest_name
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Location

# Keeps a message short whatever the model's size.
_MAX_LISTED_COUNT = 12


def build_formula_error(location: Location, predicate: str, hint: str = "") -> InvalidInputError:
    """Return the error whose first sentence is the fragment at `location` followed by `predicate`."""
    key, formula, start, end = location
    ending = f"{predicate}. {hint.strip()}".rstrip()
    if not formula:
        return InvalidInputError(f"{key} {ending}", field=key)
    message = f"{key}: {quote_value(formula[start:end])} (character {start + 1}) {ending}"
    return FormulaError(message, position=(start, end), field=key)


def build_key_error(key: str, predicate: str, hint: str = "") -> InvalidInputError:
    """Return the error for the whole value at `key`."""
    return build_formula_error(locate_key(key), predicate, hint)


def locate_key(key: str) -> Location:
    """Return the location of a value that is not text."""
    return Location(key, "", 0, 0)


def format_number(value: float) -> str:
    """Return every digit, since the last one may be why `value` is not a whole number."""
    value = float(value)
    return str(int(value)) if value.is_integer() and abs(value) <= MAX_INTEGER else repr(value)


def format_list(texts: Iterable[str]) -> str:
    """Return the first few of `texts`, separated by commas."""
    listed = list(islice(texts, _MAX_LISTED_COUNT + 1))
    return ", ".join(listed[:_MAX_LISTED_COUNT] + ["and more"] * (len(listed) > _MAX_LISTED_COUNT))


def suggest_alternative(name: object, known_names: Collection[str], plural: str) -> str:
    """Return a sentence that suggests the nearest of `known_names`, or else lists them as `plural`."""
    same_letters = [known for known in known_names if isinstance(name, str) and known.lower() == name.lower()]
    if same_letters:
        return f"Did you mean {quote_value(same_letters[0])}?"
    listing = f"The {plural} are {format_list(map(quote_value, known_names))}." if known_names else ""
    return suggest_name(name, known_names).strip() or listing
