"""Real servers, with the probes that only tests need."""

import re

import psutil

from bellwright_service.testing import START_SECONDS, TemporaryServer, wait_until

__all__ = ["START_SECONDS", "run_server", "wait_until"]


class InspectableServer(TemporaryServer):
    def read_metric(self, sample):
        """Return the value of a line of /metrics, such as 'bellwright_tasks_running{lane="long"}'."""
        match = re.search(rf"^{re.escape(sample)} (\S+)$", self.http.get("/metrics").text, re.MULTILINE)
        return float(match[1]) if match else 0

    def list_workers(self):
        fork_servers = psutil.Process(self.process.pid).children()
        return [process for process in self.list_processes() if process not in fork_servers]


def run_server(**settings):
    """Start a server, to be used as a context manager. The default of `workers` does not depend on the machine."""
    return InspectableServer(**{"workers": 2, **settings})
