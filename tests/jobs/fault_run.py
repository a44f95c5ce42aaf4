"""Submits jobs to two replicas while killing processes at random and crashing PostgreSQL once; then checks them all.

Run it with `make faults`. Everything is started here, on loopback, and stops here.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import psutil
import psycopg

from tests.jobs.postgres import run_cluster
from tests.jobs.workers import run_worker
from tests.servers import run_server, wait_until

STATE_COUNT = 120
ACTION_COUNT = 3
DISCOUNT = 0.9995
SUBMIT_SECONDS = 0.4
FAULT_SECONDS = 2
TIMEOUT_SECONDS = 300


def build_random_model(seed):
    generator = np.random.default_rng(seed)
    return generator.dirichlet(np.ones(STATE_COUNT), (ACTION_COUNT, STATE_COUNT)), generator.random(
        (STATE_COUNT, ACTION_COUNT)
    )


def is_correct(result, transitions, rewards):
    """Whether the policy is optimal and the values are its own, by a linear solve."""
    states = np.arange(STATE_COUNT)
    policy = result["policy"]
    values = np.linalg.solve(np.eye(STATE_COUNT) - DISCOUNT * transitions[policy, states], rewards[states, policy])
    improvement = (rewards.T + DISCOUNT * transitions @ values).max(axis=0) - values
    error = np.abs(values - result["values"]).max()
    return improvement.max() < 1e-8 and error <= result["error_bound"] + 1e-8 < 1e-4


class Deployment:
    """Two servers and two workers on one database. Whatever is killed is started again."""

    def __init__(self, database_url, stack):
        settings = {"database_url": database_url, "workers": 1}
        self._start_server = lambda: stack.enter_context(run_server(**settings))
        self._start_worker = lambda: stack.enter_context(run_worker(**settings))
        self.workers = [self._start_worker() for _ in range(2)]
        self.servers = [self._start_server() for _ in range(2)]

    def kill_server(self, index):
        self.servers[index].kill()
        self.servers[index] = self._start_server()

    def kill_worker(self, index):
        self.workers[index].kill()
        self.workers[index] = self._start_worker()

    def kill_solvers(self, index):
        for parent in (self.servers[index].process, self.workers[index]):
            for fork_server in psutil.Process(parent.pid).children():
                with suppress(psutil.NoSuchProcess):
                    for solver in fork_server.children():
                        solver.kill()

    def send_request(self, method, path, **options):
        """Return the first response, from either replica, without a Retry-After header."""

        def send_once():
            with suppress(httpx.TransportError):
                response = random.choice(self.servers).http.request(method, path, **options)
                return None if "retry-after" in response.headers else response

        return wait_until(send_once, TIMEOUT_SECONDS)


def submit_jobs(deployment, count, accepted):
    for seed in range(count):
        transitions, rewards = build_random_model(seed)
        model = {"transitions": transitions.tolist(), "rewards": rewards.tolist()}
        # The textbook stopping rule makes each job last long enough to be interrupted.
        request = {"model": model, "discount": DISCOUNT, "algorithm": "value_iteration", "theta": 1e-9}
        response = deployment.send_request("POST", "/jobs", json=request, headers={"Idempotency-Key": f"job-{seed}"})
        accepted.append(response.raise_for_status().headers["location"])
        time.sleep(SUBMIT_SECONDS)


def run_faults(count, seed):
    generator = random.Random(seed)
    faults = Counter()
    accepted = []
    with run_cluster() as cluster, ExitStack() as stack, ThreadPoolExecutor(1) as threads:
        database_url = cluster.create_database()
        deployment = Deployment(database_url, stack)
        started = time.monotonic()
        submitting = threads.submit(submit_jobs, deployment, count, accepted)
        while not submitting.done():
            time.sleep(generator.uniform(0, 2 * FAULT_SECONDS))
            if len(accepted) >= count / 2 and not faults["restart_database"]:
                cluster.stop()
                time.sleep(FAULT_SECONDS)
                cluster.start()
                faults["restart_database"] += 1
            else:
                fault = generator.choice([deployment.kill_server, deployment.kill_worker, deployment.kill_solvers])
                fault(generator.randrange(2))
                faults[fault.__name__] += 1
        submitting.result()

        results = [deployment.send_request("GET", f"{job}/result") for job in accepted]
        correct_count = sum(
            fetch_result.is_success and is_correct(fetch_result.json(), *build_random_model(i))
            for i, fetch_result in enumerate(results)
        )
        with psycopg.connect(database_url) as connection:
            attempt_counts = [row[0] for row in connection.execute("SELECT tries FROM bellwright_jobs")]

    print(f"{time.monotonic() - started:.0f} s; faults: {dict(sorted(faults.items()))}")
    print(f"{len(accepted)} jobs accepted, {len(attempt_counts)} stored, {correct_count} correct")
    print(f"jobs by attempt count: {dict(sorted(Counter(attempt_counts).items()))}")
    for failure, jobs in Counter(
        fetch_result.json()["detail"] for fetch_result in results if not fetch_result.is_success
    ).items():
        print(f"{jobs} failed: {failure}")
    return count == len(attempt_counts) == correct_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.exit(0 if run_faults(arguments.jobs, arguments.seed) else 1)
