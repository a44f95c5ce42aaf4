"""Times the service, beside a plain FastAPI app where there is a target. A full run rewrites the table in the docs."""

import re
import socket
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import orjson

import bellwright
from bellwright_service.rendering import OUTPUT_FORMATS
from bellwright_service.testing import TemporaryServer
from benchmarks.service import bodies
from benchmarks.timing import format_duration, measure_min_seconds

Row = tuple[str, str, str, str]
DISCOUNT = 0.95
PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


def send_request(url: str, body: bytes | None, path: str = "/solve", media: str = "json") -> bytes:
    """Use the standard library's client, which takes the least CPU time away from the server."""
    connection = HTTPConnection(url.removeprefix("http://"), timeout=300)
    connection.request("POST" if body else "GET", path, body, {"Content-Type": bodies.CONTENT_TYPES[media]})
    response = connection.getresponse()
    content = response.read()
    connection.close()
    if response.status != 200:
        sys.exit(f"{path}: {response.status} {content[:300]!r}")
    return content


@contextmanager
def run_plain_app() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        arguments = ["benchmarks.service.plain_app:app", "--fd", str(listener.fileno()), "--log-level", "warning"]
        process = subprocess.Popen([sys.executable, "-m", "uvicorn", *arguments], pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield url
    finally:
        process.terminate()
        process.wait()


def require_agreement(body: bytes, *urls: str) -> None:
    np.testing.assert_allclose(*(orjson.loads(send_request(url, body))["values"] for url in urls), rtol=0, atol=1e-6)


def measure_small_requests(url: str) -> Iterator[Row]:
    """Interleave three rounds of each server, so that a drift in the machine's speed affects both."""
    lines = [
        bodies.encode_body(bodies.build_grid_like_model(14, 4, seed), "json", discount=DISCOUNT) for seed in range(500)
    ]
    with run_plain_app() as plain, tempfile.NamedTemporaryFile() as file:
        require_agreement(lines[0], url, plain)
        file.writelines(re.sub(rb'("rewards":\[\[\d\.\d+)', rb"\1@", line) + b"\n" for line in lines)
        file.flush()
        own, baseline = np.median([[_run_wrk(each, file.name) for each in (url, plain)] for _ in range(3)], axis=0)
    yield (
        "14 states, 16 connections, all bodies distinct",
        f"{own:,.0f} a second",
        f"plain app: {baseline:,.0f}",
        f"{own / baseline:.1f}× as many",
    )


def _run_wrk(url: str, body_file: str) -> float:
    script = Path(__file__).with_name("distinct.lua")
    report = subprocess.check_output(
        ["wrk", "-t1", "-c16", "-d4s", "-s", script, f"{url}/solve", "--", body_file], text=True
    )
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(report)
    return float(report.partition("Requests/sec:")[2].split()[0])


def measure_dense_json(url: str) -> Iterator[Row]:
    body = bodies.encode_body(bodies.build_dense_model(900, 4), "json", discount=DISCOUNT)
    with run_plain_app() as plain:
        require_agreement(body, url, plain)
        own, baseline = (measure_min_seconds(partial(send_request, each, body)) for each in (url, plain))
    yield (
        f"dense JSON, {_format_size(body)}",
        format_duration(own),
        f"plain app: {format_duration(baseline)}",
        f"{baseline / own:.1f}× sooner",
    )


def measure_npz(url: str) -> Iterator[Row]:
    body = bodies.encode_body(bodies.build_sparse_model(100_000, 5, 20), "npz")
    with tempfile.NamedTemporaryFile() as file:
        file.write(body)
        file.flush()
        library = measure_min_seconds(
            lambda: bellwright.solve(bellwright.Model.from_npz(Path(file.name)), discount=0.99)
        )
    own = measure_min_seconds(partial(send_request, url, body, "/solve?discount=0.99", "npz"))
    yield (
        f"npz of 10 million transitions, {_format_size(body)}",
        format_duration(own),
        f"the library: {format_duration(library)}",
        f"{own / library:.1f}× as long",
    )


def measure_formats(url: str) -> Iterator[Row]:
    columns = bodies.build_sparse_model(100_000, 2, 5)
    path = f"/solve?discount={DISCOUNT}"
    forms = [("JSON table", bodies.as_table(columns), "json"), ("JSON columns", columns, "json")]
    for name, model, media in (*forms, ("CSV", columns, "csv"), ("npz", columns, "npz")):
        body = bodies.encode_body(model, media)
        yield (
            f"1 million transitions as {name}, {_format_size(body)}",
            format_duration(measure_min_seconds(partial(send_request, url, body, path, media))),
            "",
            "",
        )
    for name in list(OUTPUT_FORMATS)[1:]:
        seconds = measure_min_seconds(partial(send_request, url, body, f"{path}&format={name}", "npz"))
        yield f"that npz, its 100,000 states answered as `{name}`", format_duration(seconds), "", ""


def measure_latency(url: str) -> Iterator[Row]:
    heavy = [
        bodies.encode_body(bodies.build_dense_model(900, 4), "json", discount=DISCOUNT),
        bodies.encode_body(
            {"preset": "garnet", "parameters": {"states": 500_000}}, "json", include=["optimal_actions"]
        ),
    ]
    probes = {
        "/health": None,
        "/solve": bodies.encode_body(bodies.build_grid_like_model(14, 4, 0), "json", discount=DISCOUNT),
    }
    seconds: dict[str, list[float]] = {path: [] for path in probes}
    with ThreadPoolExecutor(4) as clients:
        load = [clients.submit(send_request, url, body) for body in heavy * 8]
        while not all(each.done() for each in load):
            for path, body in probes.items():
                started = time.perf_counter()
                send_request(url, body, path)
                seconds[path].append(time.perf_counter() - started)
            time.sleep(0.01)
        for each in load:
            each.result()
    for path, times in seconds.items():
        yield (
            f"{'a small ' * (path == '/solve')}`{path}` beside four clients with large models",
            f"median {format_duration(np.median(times))}, worst {format_duration(max(times))}",
            "",
            "",
        )


def measure_startup(_: str) -> Iterator[Row]:
    def measure_seconds_to_ready() -> float:
        started = time.perf_counter()
        with TemporaryServer():
            return time.perf_counter() - started

    yield (
        "from `bellwright serve` to ready, kernels cached",
        format_duration(min(measure_seconds_to_ready() for _ in range(3))),
        "",
        "",
    )
    command = [Path(sys.executable).with_name("bellwright"), "solve", "aima_gridworld"]
    yield (
        "`bellwright solve aima_gridworld`",
        format_duration(measure_min_seconds(partial(subprocess.check_output, command))),
        "",
        "",
    )


def _format_size(body: bytes) -> str:
    return f"{len(body) / 1e6:.0f} MB"


def write_docs_table(header: Row, *rows: Row) -> None:
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))
    before, _, after = re.split("(?s)(?<=<!-- speed:start -->)(.*)(?=<!-- speed:end -->)", PAGE.read_text("utf-8"))
    PAGE.write_text(f"{before}\n{table}\n{after}", "utf-8")


def main() -> None:
    parts = {
        "small": measure_small_requests,
        "tensor": measure_dense_json,
        "npz": measure_npz,
        "formats": measure_formats,
        "latency": measure_latency,
        "start": measure_startup,
    }
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, help="the parts to run (default: all)")
    only = parser.parse_args().only
    rows = [("work", "Bellwright", "beside", "ratio")]
    with TemporaryServer() as server:
        for name in only or parts:
            for row in parts[name](server.url):
                print(*row, sep="   ", flush=True)
                rows.append(row)
    if not only:
        write_docs_table(*rows)


if __name__ == "__main__":
    main()
