"""Finds names that differ only in case, spacing or Unicode form, and the nearest name to a misspelled one."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

_SEPARATOR = "\0"
_INVISIBLE = re.compile(r"[\x01-\x08\x0e-\x1b\x7f\xad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
# A space between digits is kept, since "1 11" and "11 1" are different cells of a grid.
_SPACE_BETWEEN_DIGITS = re.compile(r" (?<=[0-9] ) *(?=[0-9])")
_OTHER_WHITESPACE = re.compile(r"[\t-\r\x1c-\x1f\x85\u1680\u2028\u2029]")
# A column of floats writes the label 1 as 1.0.
_ZERO_FRACTION = re.compile(r"[.,](?<=[0-9].)0+(?=\0|\Z)")
# difflib takes seconds for a million names.
_MAX_DIFFLIB_NAME_COUNT = 1000
# The number of single edits grows with the length of the name.
_MAX_COMPARED_LENGTH = 60


def normalize_names(names: Sequence[str]) -> list[str]:
    """Return each name's comparison key. All names are processed as one string, which is several times faster."""
    text = _SEPARATOR.join(names)
    if text.count(_SEPARATOR) >= len(names):
        text = _SEPARATOR.join(name.replace(_SEPARATOR, "") for name in names)
    # Case folding can undo the normalization.
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold())
    text = _SPACE_BETWEEN_DIGITS.sub("\t", _OTHER_WHITESPACE.sub(" ", text)).replace(" ", "")
    text = _ZERO_FRACTION.sub("", text)
    return text.split(_SEPARATOR) if names else []


def find_equivalent_names(names: list[str]) -> tuple[str, str] | None:
    """Return the first two of the distinct `names` that have the same comparison key, in their order."""
    keys = normalize_names(names)
    if keys == names or len(set(keys)) == len(keys):
        return None
    first_names: dict[str, str] = {}
    for key, name in zip(keys, names, strict=True):
        if first_names.setdefault(key, name) != name:
            return first_names[key], name
    return None


def find_nearest_name(name: str, names: Sequence[str]) -> str | None:
    """Return the entry of `names` that `name` is most likely a misspelling of, or None if none is close."""
    names_by_key = dict(zip(normalize_names(names), names, strict=True))
    (key,) = normalize_names([name])
    if key in names_by_key or len(key) > _MAX_COMPARED_LENGTH:
        return names_by_key.get(key)
    candidates = list(names_by_key)
    if len(candidates) > _MAX_DIFFLIB_NAME_COUNT:
        candidates = [edit for edit in _generate_edits(key, set("".join(candidates))) if edit in names_by_key]
    matches = get_close_matches(key, candidates, n=1)
    return names_by_key[matches[0]] if matches else None


def _generate_edits(text: str, alphabet: set[str]) -> Iterator[str]:
    """Yield every string that is one deletion, transposition, insertion or substitution away from `text`."""
    for index in range(len(text) + 1):
        head = text[:index]
        tail = text[index:]
        yield head + tail[1:]
        yield head + tail[:2][::-1] + tail[2:]
        for character in alphabet:
            yield head + character + tail
            yield head + character + tail[1:]
