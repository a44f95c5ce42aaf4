"""An uncompressed npz file whose header gives each array's offset, so that a few rows can be read without the rest."""

import io
import zipfile
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import orjson
from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

from bellwright_service.core.tasks import Content

# `take` reads whole blocks of about this size, so that it needs no loop over rows.
_BLOCK_BYTES = 4096
# A sorted array is stored with a sample of this stride, so that a search takes two reads instead of a bisection's ten.
SAMPLE_STRIDE = 1024


class StoredArray:
    """The part of NumPy's interface that `select` uses, over an array in `content`."""

    def __init__(self, content: Content, dtype: str, shape: list[int], offset: int) -> None:
        self.dtype = np.dtype(dtype)
        self._content = content
        self._shape = shape
        self._offset = offset
        self.sample: StoredArray | None = None
        self._row_bytes = self.dtype.itemsize * prod(shape[1:])

    def __len__(self) -> int:
        return self._shape[0]

    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.read_rows(0, len(self))

    def read_rows(self, start: int, end: int) -> NDArray[Any]:
        data = self._content[self._offset + start * self._row_bytes : self._offset + end * self._row_bytes]
        return np.frombuffer(data, self.dtype).reshape(end - start, *self._shape[1:])

    def take(self, indices: NDArray[np.integer[Any]], axis: int = 0) -> NDArray[Any]:
        """Return the rows at `indices`, which are not negative."""
        assert axis == 0
        row_count = max(1, _BLOCK_BYTES // self._row_bytes)
        blocks, offsets = np.divmod(indices.astype(np.int64), row_count)
        distinct_blocks = np.unique(blocks)
        starts = (distinct_blocks * row_count).tolist()
        parts = [self.read_rows(start, min(start + row_count, len(self))) for start in starts]
        rows = np.concatenate(parts) if parts else self.read_rows(0, 0)
        return rows.take(distinct_blocks.searchsorted(blocks) * row_count + offsets, axis=0)

    def searchsorted(self, keys: NDArray[np.integer[Any]]) -> NDArray[np.intp]:
        """Reads the rows between the smallest and the largest of `keys`, which is not empty."""
        assert self.sample is not None
        first, last = np.asarray(self.sample).searchsorted([keys.min(), keys.max()]).tolist()
        start = max(first - 1, 0) * SAMPLE_STRIDE
        end = min(last * SAMPLE_STRIDE, len(self))
        return self.read_rows(start, end).searchsorted(keys) + start


class _ContentFile(io.RawIOBase):
    """A read-only file over `content`."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._content))[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._content[self._position : len(self._content) if size < 0 else self._position + size]
        self._position += len(data)
        return data


def add_sample(key: str, sorted_array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return the arrays to store so that `searchsorted` works on the one under `key`."""
    return {key: sorted_array, f"{key}_sample": sorted_array[::SAMPLE_STRIDE]}


def write_arrays(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    """Return an npz file of `arrays` and of `header` as JSON, which gains the key "arrays" for `open_arrays`."""
    file = io.BytesIO()
    layouts = {}
    with zipfile.ZipFile(file, "w") as archive:

        def write_member(key: str, array: NDArray[Any]) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)
                layouts[key] = [array.dtype.str, array.shape, file.tell() - array.nbytes]

        # The small arrays and the header come last, beside the zip directory, so that a few reads get them all.
        contiguous_arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
        for key, array in sorted(contiguous_arrays.items(), key=lambda item: -item[1].nbytes):
            write_member(key, array)
        text = orjson.dumps({**header, "arrays": layouts}, default=list, option=orjson.OPT_SERIALIZE_NUMPY)
        write_member("header", np.frombuffer(text, np.uint8))
    return file.getvalue()


def read_header(content: Content) -> dict[str, Any]:
    with zipfile.ZipFile(_ContentFile(content)) as archive, archive.open("header.npy") as member:
        header: dict[str, Any] = orjson.loads(read_array(member, allow_pickle=False).tobytes())
    return header


def open_arrays(content: Content, header: Mapping[str, Any]) -> dict[str, StoredArray]:
    arrays = {key: StoredArray(content, *layout) for key, layout in header["arrays"].items()}
    for key, array in arrays.items():
        array.sample = arrays.get(f"{key}_sample")
    return arrays
