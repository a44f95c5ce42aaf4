"""NumPy's .npz file, with an array for each key of a form."""

import io
import math
import sys
import zlib
from collections.abc import Collection, Mapping
from tokenize import TokenError
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from bellwright.core.errors import (
    BellwrightError,
    InvalidInputError,
    LimitError,
    UnreadableError,
    quote_value,
    suggest_name,
)
from bellwright.core.limits import Limits
from bellwright.core.model import ModelData, Source
from bellwright.core.options import SolveOptions
from bellwright.readers.errors import build_field_error
from bellwright.readers.forms import NPZ, SPARSE, Form, Key, KeyKind, find_form
from bellwright.readers.sources import open_source
from bellwright.readers.terminal_states import merge_terminal_states, split_terminal_states

# The keys that other libraries' array names correspond to.
_KEYS_BY_ALIAS = {
    "P": "transitions",
    "T": "transitions",
    "R": "rewards",
    "indices": "next_state",
    "data": "probability",
}

# NumPy's own limit for the header of an array.
_MAX_HEADER_BYTES = 10_000
# An array of strings may be as large as the largest allowed array of long doubles, and at least this large.
_MIN_STRING_LIMIT_BYTES = 2**20
_LONG_DOUBLE_BYTES = 16
# The exceptions that zipfile, zlib and NumPy's header parser raise for a corrupt file.
_CORRUPTION_ERRORS = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


def read_npz(source: Source, *, limits: Limits, terminal_states: Any = None, **fields: Any) -> ModelData:
    """See `Model.from_npz`. `fields` are keys that the file lacks, and None is the same as absent."""
    with open_source(source) as file:
        try:
            with ZipFile(file) as archive:
                members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
                form = _detect_form(members)
                arrays = _load_arrays(archive, members, form, limits)
        except BellwrightError:
            raise
        except _CORRUPTION_ERRORS:
            message = "The model is not an npz file, or is damaged or cut short. Write it with numpy.savez."
            raise UnreadableError(message, field="model") from None
    fields["terminal_states"] = split_terminal_states(terminal_states)[0]
    for name, value in fields.items():
        if value is None:
            continue
        if name in arrays:
            raise build_field_error(name, "is given both in the npz file and beside it. Leave out one of the two.")
        if name not in form.keys_by_name:
            raise build_field_error(name, f"is not a key of the {form.name} form, which the file holds. Leave it out.")
        arrays[name] = value
    arrays["terminal_states"] = merge_terminal_states(arrays.get("terminal_states"), terminal_states)
    if form is SPARSE:  # Nothing else refers to the arrays, so they can be rescaled in place.
        arrays["ownership"] = "take"
    return form.reader(**arrays, limits=limits)


def _load_arrays(archive: ZipFile, members: Mapping[str, ZipInfo], form: Form, limits: Limits) -> dict[str, Any]:
    # The limits are checked first, so an oversized file raises LimitError even if it is also corrupt.
    declared = [_read_declared_size(archive, member, form.keys_by_name[key], limits) for key, member in members.items()]
    if declared != [member.file_size for member in members.values()]:
        raise BadZipFile
    arrays = {}
    for key, member in members.items():
        with archive.open(member) as stream:
            array = npy.read_array(stream, allow_pickle=False)
        if array.dtype.kind == "S":
            try:
                array = np.strings.decode(array, "utf-8")
            except UnicodeDecodeError:
                raise build_field_error(key, "holds bytes that are not UTF-8. Save names with dtype=str.") from None
        elif array.dtype.kind == "U" and (array.ravel().view(f"{array.dtype.byteorder}u4") > sys.maxunicode).any():
            raise BadZipFile
        arrays[key] = array.item() if array.ndim == 0 else array
    return arrays


def _detect_form(names: Collection[str]) -> Form:
    """Return the form that the arrays belong to, after checking that none is unknown or missing."""
    form = find_form(NPZ.forms, names) or max(NPZ.forms, key=lambda form: len(form.keys_by_name.keys() & set(names)))
    known_names = form.keys_by_name
    for name in names:
        if name not in known_names:
            hint = suggest_name(_KEYS_BY_ALIAS.get(name, name), known_names)
            if name in SolveOptions.model_fields:
                hint = f" {name} is an option of the solve: give it beside the file."
            example = f"savez(file, {form.required_names[0]}=...)"
            hint = hint or f" Its arrays are {', '.join(known_names)}: name each, as in {example}."
            message = f"The npz file holds {quote_value(name)}, which is not an array of the {form.name} form.{hint}"
            raise InvalidInputError(message, field="model")
    for name in form.list_missing_names(names):
        reason = f"is missing from the npz file. The {form.name} form needs {', '.join(form.required_names)}."
        raise build_field_error(name, reason)
    return form


def _read_declared_size(archive: ZipFile, member: ZipInfo, key: Key, limits: Limits) -> int:
    """Return the member's size in bytes according to its header, after checking it against `limits`."""
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # zipfile unpacks the other methods without a bound.
        raise BadZipFile
    with archive.open(member) as stream:
        header = io.BytesIO(stream.read(_MAX_HEADER_BYTES))
    read_header = npy.read_array_header_1_0 if npy.read_magic(header) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(header)
    if dtype.kind not in "biufSU":
        kind = "Python objects, which are never unpickled" if dtype.hasobject else f"{dtype.name} values"
        raise build_field_error(key.name, f"holds {kind}. Save numbers with a numeric dtype, and names with dtype=str.")
    count = math.prod(shape)
    field = f"model.{key.name}"
    limits.check(key.limited_by, count - (key.kind is KeyKind.OFFSETS), field=field)
    size = count * int(dtype.itemsize)
    allowed = max(_LONG_DOUBLE_BYTES * (limits.max_transitions + 1), _MIN_STRING_LIMIT_BYTES)
    if size > allowed:
        message = f"{field} holds {size:,} bytes of text, and max_transitions allows {allowed:,}. Use shorter names."
        raise LimitError(message, limit="max_transitions", field=field)
    return header.tell() + size
