"""Checks seeds in worker processes. A compiled kernel ignores signals, so a timeout kills the worker."""

import multiprocessing
import os
import time
import traceback
from collections import deque
from multiprocessing.connection import wait

from bellwright.core.parallel import set_threads
from tests.solver.differential.cases import build_case
from tests.solver.differential.checks import Report, check_case


def serve_seeds(connection):
    from bellwright.warm_up import warm_up

    set_threads(1)
    # Compilation must not count towards a case's timeout or its `time_limit`.
    warm_up()
    connection.send(None)
    while True:
        seed = connection.recv()
        try:
            connection.send(check_case(build_case(seed), on_phase=connection.send))
        except Exception:
            connection.send(Report(f"seed {seed}", [f"exception in the test: {traceback.format_exc()}"]))


class Worker:
    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(target=serve_seeds, args=(child_connection,), daemon=True)
        self.process.start()
        child_connection.close()
        self.seed = None
        self.phase = None
        self.deadline = float("inf")

    def submit_seed(self, seed, timeout):
        self.seed = seed
        self.phase = "build_case"
        self.deadline = time.monotonic() + timeout
        self.connection.send(seed)

    def receive_message(self):
        """Returns None after start-up, a phase name, or a report. After a timeout or a crash, the process is dead."""
        try:
            if self.connection.poll():
                return self.connection.recv()
            self.kill_process()
            reason = "timeout"
        except EOFError:
            self.process.join()
            reason = f"the worker exited with code {self.process.exitcode}"
        if self.seed is None:
            raise RuntimeError(f"Start-up failed: {reason}.")
        return Report(build_case(self.seed).format_description(), [f"{self.phase}: {reason}"])

    def kill_process(self):
        self.process.kill()
        self.process.join()


def check_seeds(seeds, process_count, timeout):
    """Yields a report per seed, in order of completion."""
    # Workers inherit this, and otherwise SciPy's BLAS starts a thread per core in each.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    pending = deque(seeds)
    workers = [Worker() for _ in range(min(process_count, len(pending)))]
    try:
        while workers:
            ready = wait([worker.connection for worker in workers], timeout=1)
            now = time.monotonic()
            for worker in [worker for worker in workers if worker.connection in ready or worker.deadline < now]:
                message = worker.receive_message()
                if isinstance(message, str):
                    worker.phase = message
                    continue
                if message is not None:
                    yield message
                if pending and worker.process.is_alive():
                    worker.submit_seed(pending.popleft(), timeout)
                    continue
                worker.kill_process()
                workers.remove(worker)
                if pending:
                    workers.append(Worker())
    finally:
        for worker in workers:
            worker.kill_process()
