"""Sends small, large and invalid requests, mixed. Fails on a 5xx, a wrong result or growing memory."""

import gzip
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import psutil
from scipy.sparse import csr_array

from bellwright_service.testing import TemporaryServer
from benchmarks.service import bodies

DISCOUNT = 0.9
# DISCOUNT ** SWEEP_COUNT is below the precision of float64.
SWEEP_COUNT = 400
ROUND_COUNT = 10
# Relative to the second round, by which every worker has completed its lazy imports.
MAX_MEMORY_GROWTH = 1.25


class Case(NamedTuple):
    body: bytes
    statuses: set[int]
    values: np.ndarray | None = None
    media: str = "json"
    gzipped: bool = False


def compute_optimal_values(model: bodies.Arrays) -> np.ndarray:
    """Run plain value iteration in SciPy."""
    if "transitions" in model:
        rewards = model["rewards"]
        matrix = model["transitions"].transpose(1, 0, 2).reshape(rewards.size, -1)
    else:
        shape = (model["state"][-1] + 1, model["action"][-1] + 1)
        pair = np.ravel_multi_index((model["state"], model["action"]), shape)
        rewards = np.bincount(pair, model["probability"] * model["reward"]).reshape(shape)
        matrix = csr_array((model["probability"], (pair, model["next_state"])), (rewards.size, shape[0]))
    values = np.zeros(len(rewards))
    for _ in range(SWEEP_COUNT):
        values = (rewards + DISCOUNT * (matrix @ values).reshape(rewards.shape)).max(axis=1)
    return values


def build_valid_cases(dense: bodies.Arrays, columns: bodies.Arrays) -> list[Case]:
    tensor = bodies.encode_body(dense, "json")
    values = compute_optimal_values(columns)
    return [
        Case(tensor, {200}, compute_optimal_values(dense)),
        Case(gzip.compress(tensor), {200}, compute_optimal_values(dense), gzipped=True),
        Case(bodies.encode_body(bodies.as_table(columns), "json"), {200}, values),
        *(Case(bodies.encode_body(columns, media), {200}, values, media) for media in bodies.CONTENT_TYPES),
    ]


def build_invalid_cases(seed: int) -> list[Case]:
    model = bodies.build_dense_model(5, 2, seed)
    columns = bodies.build_sparse_model(5, 2, 2, seed)
    encode = partial(bodies.encode_body, media="json")
    return [
        Case(encode(model | {"transitions": model["transitions"] * 0.9}), {422}),
        Case(encode(model | {"rewards": [[True, 1]] * 5}), {422}),
        Case(encode(model, tolerence=1), {422}),
        Case(encode({"preset": "gambler", "parameters": {"goal": 10**9 + seed}}), {413}),
        Case(b"[" * (100 + seed), {413}),
        Case(gzip.compress(encode(model))[: -seed - 1], {400}, gzipped=True),
        *(
            Case(bodies.encode_body(columns, media)[: seed + 1], {400, 422}, media=media)
            for media in bodies.CONTENT_TYPES
        ),
    ]


def run_case(server: TemporaryServer, case: Case) -> str:
    headers = {"Content-Type": bodies.CONTENT_TYPES[case.media]} | (
        {"Content-Encoding": "gzip"} if case.gzipped else {}
    )
    response = server.http.post(f"/solve?discount={DISCOUNT}", content=case.body, headers=headers)
    if response.status_code not in case.statuses:
        return f"unexpected {response.status_code}: {response.text[:200]}"
    if case.values is None:
        return "refused"
    result = response.json()
    error = abs(np.array(result["values"]) - case.values).max()
    return "solved" if error - 1e-12 <= result["error_bound"] <= 1e-6 else f"wrong by {error:.2g}"


def measure_megabytes(server: TemporaryServer) -> float:
    """Return the memory of all the server's processes, with shared pages counted once."""
    time.sleep(0.3)  # Until replaced workers have exited.
    processes = [psutil.Process(server.process.pid), *server.list_processes()]
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    request_count = parser.parse_args().requests
    kinds = [
        [
            case
            for seed in range(200)
            for case in build_valid_cases(
                bodies.build_dense_model(2 + seed % 20, 3, seed), bodies.build_sparse_model(2 + seed, 2, 3, seed)
            )
        ],
        [case for seed in range(20) for case in build_invalid_cases(seed)],
        build_valid_cases(bodies.build_dense_model(400, 4), bodies.build_sparse_model(20_000, 4, 5)),
    ]
    generator = np.random.default_rng(0)
    outcomes = Counter[str]()
    memory = []
    with TemporaryServer() as server, ThreadPoolExecutor(16) as clients:
        for _ in range(ROUND_COUNT):
            chosen = generator.choice(len(kinds), request_count // ROUND_COUNT, p=[0.795, 0.2, 0.005])
            cases = [kinds[kind][generator.integers(len(kinds[kind]))] for kind in chosen]
            outcomes.update(clients.map(partial(run_case, server), cases))
            memory.append(measure_megabytes(server))
            print(dict(outcomes), f"{memory[-1]:.0f} MB", flush=True)
    failure_count = outcomes.total() - outcomes["solved"] - outcomes["refused"]
    if failure_count or memory[-1] > MAX_MEMORY_GROWTH * max(memory[:2]):
        sys.exit(f"{failure_count} requests failed, and memory went from {max(memory[:2]):.0f} to {memory[-1]:.0f} MB.")


if __name__ == "__main__":
    main()
