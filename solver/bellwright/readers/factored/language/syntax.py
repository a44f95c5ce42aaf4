"""Parses a formula's text to a syntax tree, and checks the tree against an allowlist. It is never compiled or run."""

import ast
import math
import re
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bellwright.core.errors import InvalidInputError, quote_value, suggest_name
from bellwright.core.input_values import is_list
from bellwright.readers.factored.language.budget import (
    MAX_FORMULA_DEPTH,
    MAX_FORMULA_LENGTH,
    Budget,
    check_list_depth,
    check_list_length,
)
from bellwright.readers.factored.language.expressions import MAX_INTEGER, Location
from bellwright.readers.factored.language.functions import DISTRIBUTIONS, FUNCTIONS
from bellwright.readers.factored.language.messages import build_formula_error, build_key_error, locate_key
from bellwright.readers.factored.language.parameters import count_items, read_number

BINARY_OPERATIONS: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
}
_OPERATOR_HINTS: dict[type[ast.AST], tuple[str, str]] = {
    ast.BitXor: ("^", "Write a power as `x ** y`."),
    ast.BitAnd: ("&", "Write `and`."),
    ast.BitOr: ("|", "Write `or`."),
    ast.Invert: ("~", "Write `not`."),
    ast.LShift: ("<<", "Write `x * 2 ** n`."),
    ast.RShift: (">>", "Write `x // 2 ** n`."),
    ast.MatMult: ("@", "Write `sum(x * y for x, y in zip(a, b))`."),
    ast.Is: ("is", "Write `==`."),
    ast.IsNot: ("is not", "Write `!=`."),
}
_CONSTRUCT_HINTS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Lambda: ("a lambda", "Put a shared formula in `definitions`."),
    ast.NamedExpr: ("an assignment", "Name a value in `definitions`."),
    ast.Dict: ("a dictionary", "Index a list, or write `x if condition else y`."),
    ast.Set: ("a set", "Write a list, in square brackets."),
    ast.Starred: ("unpacking with `*`", "Join lists with `+`. `min` and `max` take a list."),
}
_FUNCTION_ALIASES = {
    "maximum": "`max`",
    "minimum": "`min`",
    "fabs": "`abs`",
    "ln": "`log`",
    "log10": "`log(x, 10)`",
    "log2": "`log(x, 2)`",
    "pow": "`x ** y`",
    "power": "`x ** y`",
    "mod": "`x % y`",
    "where": "`x if condition else y`",
    "ifelse": "`x if condition else y`",
    "mean": "`sum(values) / len(values)`",
    "dot": "`sum(x * y for x, y in zip(a, b))`",
    "float": "the number itself",
    "list": "`[x for x in values]`",
    "randint": "`uniform(low, high)`",
    "choice": "`categorical(probabilities, values)`",
    "exponential": "`gamma(1, mean)`",
}
# Tried in order on text that Python cannot parse, with its quoted names blanked.
_SYNTAX_HINTS = [
    (re.compile(pattern), hint)
    for pattern, hint in (
        (r"&&", "Write `and`."),
        (r"\|\|", "Write `or`."),
        (r"<>|~=|!==", "Write `!=`."),
        (r"===", "Write `==`."),
        (r"=<|=>|[≤≥]", "Write `<=` or `>=`."),
        (r"!(?!=)", "Write `not`."),
        (r"\?|\bthen\b|^\s*if\b|\belif\b", "Write `x if condition else y`."),
        (r"\blambda\b", "`lambda` is a keyword of Python. Use another name, such as `arrival_rate`."),
        (r"\b(AND|OR|NOT|IF|ELSE)\b", "Write keywords in lower case."),
    )
]
_ASSIGNMENT = re.compile(r"(?<![=!<>])=(?!=)")
_IMPLICIT_PRODUCT = re.compile(r"(?<![\w.])[\d.]+ *(?!(?:if|else|and|or|not|in|for)\b|[eE][-+]?\d)[^\W\d]\w*")
_QUOTED_OR_COMMENT = re.compile(r"""('[^'\n]*'|"[^"\n]*")|#[^\r\n]*""")
_WHITESPACE = re.compile(r"[^\S ]")
# Parsing this many characters takes about as long as one step of unrolling.
_CHARACTERS_PER_STEP = 2
_STEPS_PER_FORMULA = 4
# Python 3.11 keeps the recursion depth of `ast.parse` in state that threads share.
_PARSER_LOCK = threading.Lock()
_FILE_NAME = "<bellwright formula>"

# Python's parser warns of text such as `1if x else 2`. `catch_warnings` around it would not be safe in threads.
warnings.filterwarnings("ignore", module=_FILE_NAME)


@dataclass(eq=False)
class Formula:
    """A formula's text with its tree, or a JSON list of formulas."""

    key: str
    text: str = ""
    tree: ast.expr | None = None
    items: list["Formula"] = field(default_factory=list)
    references: dict[str, Location] = field(default_factory=dict)
    """The first use of each name, other than those that a comprehension binds."""
    quoted_names: dict[str, Location] = field(default_factory=dict)
    outcome_names: list[str] = field(default_factory=list)
    """The quoted names among the values of `categorical`."""
    distribution: Location | None = None
    """The first call of a distribution."""
    indent: int = 0
    """The number of leading characters that the parser was not given."""
    character_indices: list[int] | None = None
    """Per byte of the parsed text, the index of its character; None for ASCII."""

    @property
    def location(self) -> Location:
        return locate_key(self.key) if self.tree is None else self.locate(self.tree)

    def locate(self, node: ast.expr | ast.keyword) -> Location:
        start = node.col_offset
        end = node.end_col_offset or start
        if self.character_indices is not None:
            start = self.character_indices[start]
            end = self.character_indices[end]
        return Location(self.key, self.text, start + self.indent, end + self.indent)


def parse_formula(source: Any, key: str, budget: Budget, depth: int = 0) -> Formula:
    """Return the formula that is given as text, as a number or as a list of formulas.

    Raises InvalidInputError for anything else, and for text outside the language or its limits.
    """
    location = locate_key(key)
    budget.add_steps(_STEPS_PER_FORMULA, location)
    if is_list(source):
        check_list_depth(depth + 1, location)
        check_list_length(count_items(source), location)
        items = [parse_formula(item, f"{key}[{index}]", budget, depth + 1) for index, item in enumerate(source)]
        formula = Formula(key, items=items)
        for item in items:
            formula.references.update(item.references)
            formula.quoted_names.update(item.quoted_names)
            formula.outcome_names += item.outcome_names
            formula.distribution = formula.distribution or item.distribution
        return formula
    text = str(source) if isinstance(source, str) else repr(read_number(source, key, "Give a formula or a number."))
    if len(text) > MAX_FORMULA_LENGTH:
        predicate = f"has {len(text):,} characters, and the limit for a formula is {MAX_FORMULA_LENGTH:,}"
        raise build_key_error(key, predicate, "Move parts to `definitions`, and tables to `parameters`.")
    budget.add_steps(len(text) // _CHARACTERS_PER_STEP, location)
    formula = Formula(key, text)
    formula.tree = _parse_text(formula)
    _check_tree(formula, formula.tree)
    return formula


def build_depth_error(location: Location) -> InvalidInputError:
    predicate = f"is nested deeper than the limit of {MAX_FORMULA_DEPTH} levels"
    return build_formula_error(location, predicate, "Move parts to `definitions`, or use `sum` or a list.")


def _parse_text(formula: Formula) -> ast.expr:
    # On one line, a formula may have line breaks anywhere, and a column is an index into the text.
    line = formula.text
    if "#" in line:
        line = _QUOTED_OR_COMMENT.sub(lambda match: match[1] or " " * len(match[0]), line)
    line = _WHITESPACE.sub(" ", line)
    source = line.lstrip()
    formula.indent = len(line) - len(source)
    whole = Location(formula.key, formula.text, 0, len(line))
    if not source:
        raise build_key_error(formula.key, "is empty", "Give a formula or a number.")
    try:
        with _PARSER_LOCK:
            tree = ast.parse(source, _FILE_NAME, mode="eval").body
    except SyntaxError as error:
        raise _build_syntax_error(formula, line, error) from None
    except (RecursionError, MemoryError):
        raise build_depth_error(whole) from None
    except ValueError:
        raise build_formula_error(whole, "has a character that is not text", "Remove it.") from None
    if not source.isascii():
        indices = [index for index, character in enumerate(source) for _ in character.encode()]
        formula.character_indices = [*indices, len(source)]
    return tree


def _build_syntax_error(formula: Formula, line: str, error: SyntaxError) -> InvalidInputError:
    whole = Location(formula.key, formula.text, 0, len(line))
    if "too many nested" in error.msg:
        return build_depth_error(whole)
    code = _QUOTED_OR_COMMENT.sub(lambda match: "'" * len(match[0]), line)
    matches = [(pattern.search(code), hint) for pattern, hint in _SYNTAX_HINTS]
    assignments = (
        match for match in _ASSIGNMENT.finditer(code) if not re.search(r"[(,] *\w+ *$", code[: match.start()][-200:])
    )
    matches.append((next(assignments, None), "Compare with `==`. A formula is an expression, without an assignment."))
    matches.append((_IMPLICIT_PRODUCT.search(code), "Write a product with `*`."))
    for match, hint in matches:
        if match:
            location = whole._replace(start=match.start(), end=match.end())
            return build_formula_error(location, "is not valid syntax", hint)
    last_index = len(line.rstrip()) - 1
    if not error.offset or formula.indent + error.offset - 1 > last_index:
        location = whole._replace(start=last_index, end=last_index + 1)
        return build_formula_error(location, "ends the formula before it is complete", "Complete the expression.")
    start = formula.indent + max(error.offset - 1, 0)
    end = min(max(formula.indent + (error.end_offset or 0) - 1, start + 1), len(line))
    reason = error.msg.partition(" (detected")[0].partition("; ")[0].removeprefix("invalid syntax").strip(". ")
    hint = f"{reason[:1].upper()}{reason[1:]}{'' if reason.endswith('?') else '.'}"
    location = whole._replace(start=start, end=end)
    return build_formula_error(location, "is not valid syntax", hint if reason else "Write a Python expression.")


def _check_tree(formula: Formula, root: ast.expr) -> None:
    """Check every node, also in branches that are never lowered, and record the names that the formula uses."""
    stack: list[tuple[ast.expr, int, frozenset[str]]] = [(root, 1, frozenset())]
    while stack:
        node, depth, bound = stack.pop()
        if depth > MAX_FORMULA_DEPTH:
            raise build_depth_error(formula.locate(node))
        if isinstance(node, ast.Name):
            if node.id not in bound and node.id not in formula.references:
                formula.references[node.id] = formula.locate(node)
        elif isinstance(node, ast.Constant):
            _check_constant(formula, node)
        elif isinstance(node, ast.BinOp) and type(node.op) in BINARY_OPERATIONS:
            # A chain such as a + b + c is lowered in a loop, so it counts as one level.
            stack.append((node.right, depth + 1, bound))
            stack.append((node.left, depth + (not isinstance(node.left, ast.BinOp)), bound))
        elif isinstance(node, ast.ListComp | ast.GeneratorExp):
            parts = []
            for clause in node.generators:
                depth += 1
                parts.append((clause.iter, depth, bound))
                bound = bound.union(_list_targets(formula, node, clause))
                parts += [(condition, depth, bound) for condition in clause.ifs]
            stack += [(node.elt, depth, bound), *reversed(parts)]
        else:
            stack += [(child, depth + 1, bound) for child in reversed(_list_children(formula, node))]


def _list_children(formula: Formula, node: ast.expr) -> list[ast.expr]:
    """Return the operands of an allowed node, and raise InvalidInputError for any other."""
    operators = node.ops if isinstance(node, ast.Compare) else [getattr(node, "op", node)]
    for operator in operators:
        if type(operator) in _OPERATOR_HINTS:
            symbol, hint = _OPERATOR_HINTS[type(operator)]
            raise build_formula_error(formula.locate(node), f"uses `{symbol}`, which is not in the language", hint)
    match node:
        case ast.UnaryOp():
            return [node.operand]
        case ast.BoolOp():
            return node.values
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.IfExp():
            return [node.body, node.test, node.orelse]
        case ast.List() | ast.Tuple():
            return node.elts
        case ast.Subscript(slice=ast.Slice() as part):
            return [node.value, *filter(None, (part.lower, part.upper, part.step))]
        case ast.Subscript():
            return [node.value, node.slice]
        case ast.Call():
            _check_call(formula, node)
            return [*node.args, *(keyword.value for keyword in node.keywords)]
        case ast.Attribute():
            raise _build_attribute_error(formula, node)
        case ast.Slice():
            hint = "For a column, write `[row[j] for row in matrix]`."
            raise build_formula_error(formula.locate(node), "is a slice among several indices", hint)
    construct, hint = _CONSTRUCT_HINTS.get(type(node), ("a construct", "Use numbers, lists, operators and functions."))
    raise build_formula_error(formula.locate(node), f"is {construct}, which is not in the language", hint)


def _check_constant(formula: Formula, node: ast.Constant) -> None:
    value = node.value
    if isinstance(value, str):
        formula.quoted_names.setdefault(value, formula.locate(node))
    elif not isinstance(value, int | float):
        raise build_formula_error(formula.locate(node), "is neither a real number nor a quoted name")
    elif isinstance(value, int) and value > MAX_INTEGER:
        hint = "Integers must be below 2**53. Write a larger number as a real, such as 1e18."
        raise build_formula_error(formula.locate(node), "is too large for an integer", hint)
    elif value == math.inf:
        raise build_formula_error(formula.locate(node), "overflows float64", "Use a smaller number.")


def _check_call(formula: Formula, node: ast.Call) -> None:
    function = node.func
    if isinstance(function, ast.Attribute):
        raise _build_attribute_error(formula, function)
    if not isinstance(function, ast.Name):
        hint = "Only a function's name can be called. Write a product with `*`."
        raise build_formula_error(formula.locate(function), "is not a function", hint)
    if function.id not in FUNCTIONS and function.id not in DISTRIBUTIONS:
        is_random = formula.key.startswith("model.random")
        alias = _FUNCTION_ALIASES.get(function.id)
        known_names = [*DISTRIBUTIONS, *FUNCTIONS] if is_random else [*FUNCTIONS, *DISTRIBUTIONS]
        listing = f"Write a product with `*`, and an index in `[]`. The functions are {', '.join(FUNCTIONS)}."
        if is_random:
            listing = f"The distributions are {', '.join(DISTRIBUTIONS)}."
        hint = f"Write {alias}." if alias else suggest_name(function.id, known_names) or listing
        kind = "distribution or function" if is_random else "function"
        raise build_formula_error(formula.locate(function), f"is not a known {kind}", hint)
    names: set[str] = set()
    for keyword in node.keywords:
        if keyword.arg is None or keyword.arg in names:
            raise build_formula_error(formula.locate(keyword), "is not a new keyword", "Give each argument once.")
        names.add(keyword.arg)
    if function.id in DISTRIBUTIONS:
        formula.distribution = formula.distribution or formula.locate(node)
    if function.id == "categorical":
        for values in [*node.args[1:], *(keyword.value for keyword in node.keywords if keyword.arg == "values")]:
            items = values.elts if isinstance(values, ast.List | ast.Tuple) else []
            constants = [item.value for item in items if isinstance(item, ast.Constant)]
            formula.outcome_names += [constant for constant in constants if isinstance(constant, str)]


def _build_attribute_error(formula: Formula, node: ast.Attribute) -> InvalidInputError:
    name = node.attr
    is_known = name in FUNCTIONS or name in DISTRIBUTIONS or name == "pi"
    replacement = f"`{name}` without a prefix" if is_known else _FUNCTION_ALIASES.get(name)
    predicate = f"reads the attribute {quote_value(name)}, and the language has no attributes"
    hint = f"Write {replacement}." if replacement else "Use a name, an index or a function."
    return build_formula_error(formula.locate(node), predicate, hint)


def _list_targets(formula: Formula, node: ast.expr, clause: ast.comprehension) -> Iterator[str]:
    if clause.is_async:
        raise build_formula_error(formula.locate(node), "uses `async`, which is not in the language", "Remove it.")
    targets = [clause.target]
    for target in targets:
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Tuple | ast.List):
            targets += target.elts
        else:
            raise build_formula_error(formula.locate(target), "cannot follow `for`", "Use a name, or a tuple of names.")
