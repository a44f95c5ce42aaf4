"""Times jobs, from submission to result, beside the same requests to /solve. Prints a table."""

import statistics
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import httpx

from bellwright_service.core.tasks import CHUNK_BYTES, iterate_chunks
from bellwright_service.testing import TemporaryServer
from benchmarks.service import bodies
from benchmarks.timing import measure_calls

BURST_SIZE = 100
SMALL_REPEAT_COUNT = 41
LARGE_REPEAT_COUNT = 3


def build_request(model: dict[str, Any], media: str) -> dict[str, Any]:
    headers = {"Content-Type": bodies.CONTENT_TYPES[media]}
    return {"content": bodies.encode_body(model, media), "headers": headers, "params": {"discount": 0.95}}


def post_request(http: httpx.Client, path: str, request: dict[str, Any]) -> httpx.Response:
    # httpx copies the remainder of a body after each partial send, so a large body is sent in chunks.
    body = request["content"]
    content = iterate_chunks(body) if len(body) > CHUNK_BYTES else body
    return http.post(path, **request | {"content": content}).raise_for_status()


def run_jobs(http: httpx.Client, request: dict[str, Any], job_count: int = 1) -> None:
    for job in [post_request(http, "/jobs", request).headers["location"] for _ in range(job_count)]:
        http.get(f"{job}/events")
        http.get(f"{job}/result").raise_for_status()


def measure_median(action: Callable[[], object], repeat_count: int) -> str:
    return f"{1000 * statistics.median(measure_calls(action, repeat_count)):,.0f} ms"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--database-url", help="an empty PostgreSQL database, to time beside SQLite")
    database_url = parser.parse_args().database_url
    stores: dict[str, dict[str, str]] = {"SQLite": {}}
    if database_url:
        stores["PostgreSQL"] = {"database_url": database_url}
    small = build_request(bodies.build_grid_like_model(14, 4, seed=0), "json")
    requests = {
        "14 states, JSON": small,
        "10 million transitions, 280 MB of npz": build_request(bodies.build_sparse_model(100_000, 5, 20), "npz"),
        "1 million states, 28 MB of npz": build_request(bodies.build_sparse_model(1_000_000, 1, 1), "npz"),
    }
    with ExitStack() as stack:
        clients = [stack.enter_context(TemporaryServer(workers=2, **store)).http for store in stores.values()]
        print(f"| request | `/solve` | {' | '.join(f'job on {name}' for name in stores)} |")
        print("| --- " * (2 + len(stores)) + "|")
        for name, request in requests.items():
            repeat_count = SMALL_REPEAT_COUNT if request is small else LARGE_REPEAT_COUNT
            actions = [partial(post_request, clients[0], "/solve", request)]
            actions += [partial(run_jobs, http, request) for http in clients]
            print(f"| {name} | {' | '.join(measure_median(action, repeat_count) for action in actions)} |", flush=True)
        bursts = (measure_median(partial(run_jobs, http, small, BURST_SIZE), LARGE_REPEAT_COUNT) for http in clients)
        print(f"| {BURST_SIZE} of the small ones together | | {' | '.join(bursts)} |")


if __name__ == "__main__":
    main()
