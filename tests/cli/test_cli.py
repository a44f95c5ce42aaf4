import gzip
import io
import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bellwright_service.cli import main

COMMAND = str(Path(sys.executable).with_name("bellwright"))
CSV = b"state,action,next_state,probability,reward\n0,0,0,1,1\n0,1,0,1,2\n"
MODEL = {"table": {"0": {"0": [[1, 0, 1]], "1": [[1, 0, 2]]}}}
REQUEST = json.dumps({"model": MODEL, "discount": 0.9}).encode()


def build_npz():
    file = io.BytesIO()
    np.savez(file, transitions=np.ones((2, 1, 1)), rewards=[[1, 2]])
    return file.getvalue()


@pytest.fixture
def run_command(capsysbinary, monkeypatch, tmp_path):
    """A function that runs the command in a temporary directory, and returns its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = 0
        try:
            main(arguments)
        except SystemExit as exit_request:
            code = exit_request.code
        output, errors = capsysbinary.readouterr()
        return code, output, errors.decode()

    return run_command


@pytest.fixture(params=["local", "url", "job"])
def target_flags(request):
    if request.param == "local":
        return []
    return ["--url", request.getfixturevalue("server").url, *["--job"] * (request.param == "job")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.json", b"\xef\xbb\xbf" + REQUEST),
        ("alone.json", json.dumps(MODEL).encode()),
        ("MODEL.CSV", CSV),
        ("model.csv.gz", gzip.compress(CSV)),
        ("model.npz", build_npz()),
        ("-", b"\n" + REQUEST),
        ("-", CSV),
        ("-", build_npz()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_file_with_a_flag_over_its_fields(run_command, target_flags, name, content):
    Path(name).write_bytes(content)
    code, output, errors = run_command("solve", name, "--discount", "0.5", *target_flags, stdin=content)
    assert (code, errors) == (0, "")
    assert json.loads(output)["values"] == pytest.approx([4])


def test_a_preset_takes_parameters_among_the_flags(run_command, target_flags):
    _, output, _ = run_command(
        "solve", "gambler", "goal=4", "--include", "q_values", "heads-probability=.25", *target_flags
    )
    assert json.loads(output)["q_values"][2]["2"] == pytest.approx(0.25)


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.txt", b"forest"), ("a.csv", b"state,")])
def test_the_outputs_suffix_chooses_the_format(run_command, target_flags, name, start):
    assert run_command("solve", "forest", "-o", name, *target_flags) == (0, b"", "")
    assert Path(name).read_bytes().startswith(start)


def test_a_rejection_is_one_line_and_keeps_the_output_file(run_command, target_flags):
    Path("old.json").write_text("kept")
    code, output, errors = run_command("solve", "gambler", "gaol=5", "-o", "old.json", *target_flags)
    assert (code, output, errors.count("\n")) == (1, b"", 1)
    assert "Did you mean 'goal'?" in errors
    assert Path("old.json").read_text() == "kept"


def test_evaluate(run_command):
    _, output, _ = run_command("evaluate", "--discount", "0.5", "--policy", "[0]", stdin=CSV)
    assert json.loads(output)["regret"] == pytest.approx([2], abs=1e-5)
    Path("policy.json").write_text("[\n  [0.5, 0.5]\n]\n", "utf-8-sig")
    _, output, _ = run_command("evaluate", "--discount", "0.5", "--policy", "@policy.json", stdin=CSV)
    assert json.loads(output)["regret"] == pytest.approx([1], abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve gamblr", "Did you mean 'gambler'?"),
        ("solve gambler 50", "NAME=VALUE"),
        ("solve model.csv discount=0.9", "only a preset takes parameters"),
        ("solve model.csv -o ./model.csv", "would overwrite"),
        ("solve forest -o nowhere/a.csv", "a directory that exists"),
        ("solve forest -o a.xlsx", "names no format"),
        ("solve forest --job", "needs --url"),
        ("evaluate forest --policy @nowhere.json", "nowhere.json: No such file"),
        ("solve .", "Is a directory"),
        ("serve --port 99999", "--port"),
        ("serve --api-keys ,", "--api-keys: holds no key"),
        ("evaluate forest --job", "unrecognized"),
        ("worker --port 1", "unrecognized"),
        ("", "commands:"),
    ],
)
def test_a_usage_error_is_explained(run_command, arguments, message):
    Path("model.csv").write_bytes(CSV)
    code, _, errors = run_command(*arguments.split())
    assert code == 2
    assert message in errors


def test_an_unreachable_server_exits_with_3(run_command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code, _, errors = run_command("solve", "forest", "--url", f"127.0.0.1:{unused.getsockname()[1]}")
    assert code == 3
    assert "Check --url" in errors


def test_flags_override_the_environment(run_command, monkeypatch):
    served = []
    monkeypatch.setattr("bellwright_service.server.run_server", served.append)
    monkeypatch.setenv("BELLWRIGHT_PORT", "1")
    monkeypatch.setenv("BELLWRIGHT_WORKERS", "3")
    run_command("serve", "--port", "2", "--no-access-log")
    assert [(settings.port, settings.workers, settings.access_log) for settings in served] == [(2, 3, False)]
    monkeypatch.setenv("BELLWRIGHT_WORKERS", "many")
    assert "BELLWRIGHT_WORKERS" in run_command("serve")[2]


def test_the_command_loads_only_what_it_needs(server):
    def list_imports(*arguments):
        process = subprocess.run(
            [sys.executable, "-X", "importtime", COMMAND, *arguments], capture_output=True, check=True
        )
        return {line.rsplit("|")[-1].strip() for line in process.stderr.decode().splitlines()}

    heavy_modules = {"fastapi", "dbos", "polars", "vl_convert", "numba"}
    assert list_imports("solve", "--help") & heavy_modules == set()
    assert list_imports("solve", "forest", "--url", server.url) & heavy_modules == set()
    assert list_imports("solve", "forest") & heavy_modules == {"numba"}


def test_a_long_solve_shows_progress_on_a_terminal_and_stops_on_ctrl_c():
    controller, terminal = pty.openpty()
    endless = ["garnet", "--discount", "0.999999999", "--algorithm", "value_iteration", "--theta", "1e-9"]
    process = subprocess.Popen([COMMAND, "solve", *endless], stdout=terminal, stderr=terminal)
    os.close(terminal)
    try:
        terminal_output = b""
        while b", iteration " not in terminal_output:
            terminal_output += os.read(controller, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    finally:
        process.kill()
        os.close(controller)


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        (CSV.replace(b"0,1,0,1,2", b"0,1,1,1,20"), ["--terminal-states", "infer"], [20, 0]),
        (CSV.replace(b"0,1,0,1,2", b"0,1,1,1,20"), ["--terminal-states", "1"], [20, 0]),
        (CSV.replace(b"0,0,0", b"0,a,0").replace(b"0,1,0", b"0,A,0"), ["--actions", "a,A"], [20]),
        (b'{"transitions": [[[1, 1]]], "rewards": [[1, 2]]}', ["--layout", "state_next_action"], [20]),
    ],
)
def test_a_models_fields_are_flags(run_command, target_flags, content, flags, expected):
    assert run_command("solve", "--discount", "0.9", *target_flags, stdin=content)[0] == 1
    code, output, _ = run_command("solve", "--discount", "0.9", *flags, *target_flags, stdin=content)
    assert (code, json.loads(output)["values"]) == (0, pytest.approx(expected, abs=1e-5))
