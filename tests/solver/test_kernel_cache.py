"""Which edits invalidate a compiled kernel, and where kernels are cached. Each test works on a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import bellwright
from bellwright.core.jit.cache import prepare_fallback_directory

PROBE_KERNEL = """
from bellwright.core.jit.decorators import kernel
from bellwright.graph.probe_constants import SCALE
from bellwright.probe_offset import OFFSET

@kernel
def transform_number(number):
    return SCALE * number + OFFSET
"""
RUN_PROBE = """
from bellwright.graph.probe import transform_number
print([transform_number(1), len(transform_number.stats.cache_hits)])
"""
LIST_DIGESTS = """
import json, bellwright.warm_up, bellwright.readers.kernels
from bellwright.core.jit.digest import compute_digest
names = ["readers.kernels", "graph.scc", *(f"operators.kernels.{name}" for name in ("q_values", "backup", "sweeps"))]
print(json.dumps({name.removeprefix("operators.kernels."): compute_digest(f"bellwright.{name}") for name in names}))
"""
FALLBACK_NAME = f"bellwright-kernels-{os.geteuid()}"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "bellwright"
    shutil.copytree(Path(bellwright.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "graph/probe.py").write_text(PROBE_KERNEL)
    (package / "graph/probe_constants.py").write_text("SCALE = 2\n")
    (package / "probe_offset.py").write_text("from bellwright.probe_base import BASE\nOFFSET = BASE + 1\n")
    (package / "probe_base.py").write_text("BASE = 10\n")
    return package


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    directory = tmp_path / "tmp"
    directory.mkdir(mode=0o700)
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    prepare_fallback_directory.cache_clear()
    yield directory
    prepare_fallback_directory.cache_clear()


def run_program(package, program, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(package.parent), **variables}
    return json.loads(subprocess.check_output([sys.executable, "-B", "-P", "-c", program], env=environment))


def run_probe_without_cache_directories(package, temporary_directory):
    # Permissions do not stop root, so regular files stand where Numba would create its directories.
    (blocker := package / "graph/__pycache__").touch()
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocker))
    return run_program(package, RUN_PROBE, TMPDIR=str(temporary_directory), **variables)


def test_an_edit_changes_the_digests_of_its_dependents_only(package):
    def list_invalidated(file_name):
        with (package / file_name).open("a") as file:
            file.write("# edited\n")
        previous = dict(digests)
        digests.update(run_program(package, LIST_DIGESTS))
        return {name for name in digests if digests[name] != previous[name]}

    digests = run_program(package, LIST_DIGESTS)
    assert list_invalidated("api/model.py") == set()
    assert {"backup", "graph.scc", "readers.kernels"} <= list_invalidated("core/arrays.py")
    for file_name in ("core/mdp.py", "core/jit/intrinsics.py"):
        invalidated = list_invalidated(file_name)
        assert {"q_values", "backup", "sweeps"} <= invalidated
        assert ("graph.scc" in invalidated) == (file_name == "core/mdp.py")
        assert "readers.kernels" not in invalidated


def test_a_kernel_is_recompiled_when_an_imported_constant_changes(package):
    assert run_program(package, RUN_PROBE) == [13, 0]
    assert run_program(package, RUN_PROBE) == [13, 1]
    (package / "graph/probe_constants.py").write_text("SCALE = 3\n")
    assert run_program(package, RUN_PROBE) == [14, 0]
    (package / "probe_base.py").write_text("BASE = 20\n")
    assert run_program(package, RUN_PROBE) == [24, 0]


def test_kernels_are_cached_privately_when_numba_has_no_writable_directory(package, temporary_directory):
    assert run_probe_without_cache_directories(package, temporary_directory) == [13, 0]
    assert run_probe_without_cache_directories(package, temporary_directory) == [13, 1]
    assert [(each.name, each.stat().st_mode & 0o777) for each in temporary_directory.iterdir()] == [
        (FALLBACK_NAME, 0o700)
    ]


def test_kernels_run_uncached_when_the_fallback_directory_is_shared(package, temporary_directory):
    (shared_directory := temporary_directory / FALLBACK_NAME).mkdir()
    shared_directory.chmod(0o777)
    assert run_probe_without_cache_directories(package, temporary_directory) == [13, 0]
    assert list(shared_directory.iterdir()) == []


def test_a_symbolic_link_is_not_used_as_the_fallback_directory(temporary_directory, tmp_path):
    (tmp_path / "target").mkdir(mode=0o700)
    (temporary_directory / FALLBACK_NAME).symlink_to(tmp_path / "target")
    assert prepare_fallback_directory("") is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a directory's owner")
def test_another_users_directory_is_not_used_as_the_fallback_directory(temporary_directory):
    (temporary_directory / FALLBACK_NAME).mkdir(mode=0o700)
    os.chown(temporary_directory / FALLBACK_NAME, 12345, 12345)
    assert prepare_fallback_directory("") is None


@pytest.mark.parametrize(("mode", "is_usable"), [(0o777, False), (0o1777, True)])
def test_a_shared_parent_directory_needs_the_sticky_bit(temporary_directory, mode, is_usable):
    temporary_directory.chmod(mode)
    assert (prepare_fallback_directory("") is not None) == is_usable


def test_the_fallback_directory_starts_as_a_copy_of_the_read_only_cache(temporary_directory, tmp_path):
    (tmp_path / "cache/graph_0").mkdir(parents=True)
    (tmp_path / "cache/graph_0/backup.nbi").write_bytes(b"index")
    directory = prepare_fallback_directory(str(tmp_path / "cache"))
    assert (directory / "graph_0/backup.nbi").read_bytes() == b"index"
