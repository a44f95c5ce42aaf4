"""Recognizes CSV headings that are not read, but whose column would change the model if it were."""

import re

_RENAME_HINT = "If it is only an annotation, remove the column or start its heading with 'note'."
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
# Each pattern matches whole words of a heading, in lower case and with an optional plural.
_HINTS = {
    r"stage|(time)?step|period|epoch|horizon|^t$": (
        "Name it stage if it is the step, from 0, to which the row applies."
    ),
    r"duration|(holding|sojourn|service|lead)?time|sojourn|delay|elapsed|dt|tau|minute|hour|day|week|month|year": (
        "Name it duration if it is the time that the transition takes, or stage if it is the step to which it applies."
    ),
    r"(transition|reward|cost)?rate|intensity|intensities|lambda": (
        "Name it rate if it replaces probability, or reward_rate if it is a reward per unit of time."
    ),
    r"discount(factor|rate)?|gamma|beta|γ|β": "Give one discount for the whole model as the option discount.",
    r"cost|penalty|penalties|profit|payoff|revenue|income|utility|bonus|(terminal|final|entry|salvage) ?(reward|value)"
    r"|^reward$": "Only the column reward is optimized: combine the amounts there, with costs negative.",
    r"(un)?available|availability|(in)?feasible|allowed|enabled|disabled|forbidden": (
        "Every row is an available action: remove the rows that are not."
    ),
    r"absorbing|^(is )?(end|ended|final|finished|exit|goal|stop|done)$": (
        "Name it terminated if it marks the outcomes that end the process."
    ),
}


def is_annotation(heading: str) -> bool:
    return heading.strip().lower().startswith(("note", "comment"))


def describe_unsupported_heading(heading: str) -> str:
    """Return how to correct a file that has this column, or "" if the column is safe to ignore."""
    text = " ".join(_WORD.findall(heading)).lower()
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(rf"\b({pattern})s?\b", text)), None)
    return "" if hint is None else f"{hint} {_RENAME_HINT}"
