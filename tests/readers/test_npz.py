import io
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

from bellwright import BellwrightError, LimitError, Limits, Model
from bellwright.core.errors import UnreadableError
from tests.readers.samples import assert_values, compute_values, encode_npz, get_error_message

DENSE = {"transitions": [[[0, 1], [0, 0]]], "rewards": [[2], [0]]}
SPARSE = {"state": [0], "action": [0], "next_state": [1], "probability": [1], "reward": [2]}


@pytest.mark.parametrize("arrays", [DENSE, SPARSE])
@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8", "f2", "f4", ">f8"])
def test_any_numeric_type_is_accepted(arrays, dtype):
    assert_values(
        Model.from_npz(
            encode_npz(**{key: np.array(each, dtype, order="F") for key, each in arrays.items()}), terminal_states=[1]
        ),
        [2, 0],
    )


def test_a_compressed_file_is_read_from_a_path_or_an_open_file(tmp_path):
    np.savez_compressed(path := tmp_path / "model.npz", **DENSE)
    assert_values(Model.from_npz(path), [2, 0])
    with path.open("rb") as file:
        assert_values(Model.from_npz(file), [2, 0])
        assert not file.closed


@pytest.mark.parametrize("names", [["é", "b"], ["é".encode(), b"b"]])
def test_names_may_be_text_or_bytes(names):
    assert_values(Model.from_npz(encode_npz(**DENSE, states=names)), {"é": 2, "b": 0})


@pytest.mark.parametrize("listed", [[0], [True, False], ["a"]])
def test_terminal_states_may_be_indices_a_mask_or_names(listed):
    assert_values(Model.from_npz(encode_npz(**SPARSE, states=["a", "b"], terminal_states=listed)), {"a": 0, "b": 0})


def test_the_layout_may_be_given_beside_the_file():
    data = encode_npz(**DENSE | {"transitions": [[[0, 1]], [[0, 0]]]})
    assert_values(Model.from_npz(data, layout="state_action_next"), [2, 0])


@pytest.mark.parametrize(
    ("arrays", "beside", "message"),
    [
        ({"P": DENSE["transitions"], "R": [1, 2]}, {}, "Did you mean 'transitions'"),
        ({"arr_0": [1]}, {}, "as in savez(file, transitions=...)"),
        (DENSE | {"discount": 0.9}, {}, "give it beside the file"),
        (DENSE | {"states": np.array(["a", None])}, {}, "never unpickled"),
        (DENSE | {"states": [b"\xff", b"a"]}, {}, "model.states holds bytes that are not UTF-8"),
        (DENSE | {"rewards": [1j, 2]}, {}, "holds complex128 values"),
        ({key: SPARSE[key] for key in list(SPARSE)[:-1]}, {}, "model.reward is missing"),
        (DENSE | {"terminal_states": [1]}, {"terminal_states": [1]}, "given both in the npz file and beside it"),
        (SPARSE, {"layout": "state_action_next"}, "layout is not a key of the sparse form"),
    ],
)
def test_invalid_input_is_reported(arrays, beside, message):
    assert message in get_error_message(Model.from_npz, encode_npz(**arrays), **beside)


def build_header_only_npz(shape, dtype="<f8"):
    """Return a file of a few hundred bytes whose header declares `shape` and `dtype`."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive, archive.open("transitions.npy", "w") as member:
        npy.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize(
    "data", [build_header_only_npz((4, 30_000, 30_000)), build_header_only_npz((10,), "<U100000000")]
)
def test_a_declared_size_above_the_limit_is_rejected(data):
    assert "max_transitions" in get_error_message(
        Model.from_npz, data, limits=Limits(max_transitions=10**7), kind=LimitError
    )


@pytest.mark.parametrize(
    "data", [b"", b"state,action", encode_npz(**DENSE)[:-30], build_header_only_npz((1, 40_000, 40_000))]
)
def test_an_incomplete_file_is_rejected(data):
    assert "numpy.savez" in get_error_message(Model.from_npz, data, kind=UnreadableError)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_corrupt_byte_has_no_effect_or_is_rejected(save):
    save(file := io.BytesIO(), **DENSE)
    for position in range(file.tell()):
        data = bytearray(file.getvalue())
        data[position] ^= 0x55
        try:
            model = Model.from_npz(data)
        except BellwrightError:
            continue
        assert compute_values(model) == pytest.approx({0: 2, 1: 0})
