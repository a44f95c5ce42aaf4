"""A model's labels in an archive. One state is found, by name or by variables, without reading the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast
from zlib import crc32

import numpy as np
import orjson

from bellwright.core.labels import Label, LabelKind, Labels
from bellwright.core.space import Domain, Space, Variable
from bellwright_service.rendering.stored_arrays import StoredArray, add_sample

# An entry of the name index is the checksum of a name, followed by these bits of its state's index.
_INDEX_BITS = 31
# Up to this count, names and a domain's values are in the header, which every request parses.
MAX_HEADER_ENTRIES = 1000


def encode_labels(labels: Labels) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header's entry for `labels`, and their arrays."""
    kind = labels.kind
    record: dict[str, Any] = {"count": labels.count, "names": labels.names, "variables": None}
    arrays: dict[str, Any] = {}
    if kind == "state" and labels.names is not None and labels.count > MAX_HEADER_ENTRIES:
        record["names"] = None
        arrays |= _encode_names(labels.names)
    if labels.space is None:
        return record, arrays
    if labels.space.members is not None:
        arrays |= add_sample(f"{kind}_members", labels.space.members)
    record["variables"] = []
    for index, variable in enumerate(labels.space.variables):
        domain = variable.domain
        values = None
        if domain.has_names or (domain.values is not None and domain.count <= MAX_HEADER_ENTRIES):
            values = np.asarray(domain.values).tolist()
        elif domain.values is not None:
            arrays[f"{kind}_domain_{index}"] = domain.values
        bounds = {"count": domain.count, "minimum": domain.minimum, "is_grid": domain.is_grid}
        record["variables"].append({"name": variable.name, "size": variable.size, **bounds, "values": values})
    return record, arrays


def decode_labels(kind: LabelKind, record: Mapping[str, Any], arrays: Mapping[str, Any], *, is_lazy: bool) -> Labels:
    """Restore what `encode_labels` returned. With `is_lazy`, long arrays are read only where they are used."""

    def open_array(key: str) -> Any:
        return arrays.get(key) if is_lazy or key not in arrays else np.asarray(arrays[key])

    space = None
    if record["variables"] is not None:
        variables = []
        for index, entry in enumerate(record["variables"]):
            values = open_array(f"{kind}_domain_{index}")
            if listed := entry["values"]:
                values = np.array(listed, object if isinstance(listed[0], str) else None)
            domain = Domain(entry["count"], entry["minimum"], values, entry["is_grid"])
            variables.append(Variable(entry["name"], domain, entry["size"]))
        space = Space(tuple(variables), open_array(f"{kind}_members"))
    if f"{kind}_names" not in arrays:
        return Labels(kind, record["count"], record["names"], space)
    names = _StoredNames(arrays["state_names"], arrays["state_name_offsets"], arrays["state_name_index"])
    return _IndexedLabels(kind, len(names), names, space) if is_lazy else Labels(kind, len(names), [*names], space)


def _encode_names(names: Sequence[Label]) -> dict[str, Any]:
    entries = list(map(orjson.dumps, names))
    checksums = np.fromiter(map(crc32, map(str.encode, map(str, names))), np.int64, len(names))
    return {
        "state_names": np.frombuffer(b",".join(entries), np.uint8),
        "state_name_offsets": np.append(0, np.cumsum(np.fromiter(map(len, entries), np.int64, len(names)) + 1)),
        **add_sample("state_name_index", np.sort(checksums << _INDEX_BITS | np.arange(len(names)))),
    }


@dataclass(frozen=True, eq=False)
class _StoredNames(Sequence[Label]):
    text: StoredArray
    """Each name as JSON, joined by commas."""
    offsets: StoredArray
    checksum_index: StoredArray

    def __len__(self) -> int:
        return len(self.checksum_index)

    def __getitem__(self, index: Any) -> Any:
        start, end = self.offsets.read_rows(index, index + 2).tolist()
        return orjson.loads(self.text.read_rows(start, end - 1).tobytes())

    def __iter__(self) -> Iterator[Label]:
        names: list[Label] = orjson.loads(b"[%b]" % np.asarray(self.text).tobytes())
        return iter(names)

    def find_name(self, text: str) -> int | None:
        first_key = crc32(text.encode(errors="replace")) << _INDEX_BITS
        start, end = self.checksum_index.searchsorted(np.array([0, 2**_INDEX_BITS - 1]) + first_key).tolist()
        indices = (self.checksum_index.read_rows(start, end) - first_key).tolist()
        return next((index for index in indices if str(self[index]) == text), None)


class _IndexedLabels(Labels):
    def _find_label(self, label: object) -> int | None:
        return cast(_StoredNames, self.names).find_name(str(label))
