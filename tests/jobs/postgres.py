"""A disposable PostgreSQL cluster on a free loopback port."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.servers import wait_until

PASSWORD = "hidden-" + secrets.token_hex(8)
# PostgreSQL refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


def find_binary_directory():
    """Return the directory of PostgreSQL's server programs, or None. Debian keeps them off the PATH."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return initdb and Path(initdb).resolve().parent


class Cluster:
    def __init__(self, directory):
        self._directory = directory
        self._process = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        (directory / "password").write_text(PASSWORD)
        if USER:
            shutil.chown(directory, USER)
        options = ["--username=bellwright", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--locale=C"]
        assert self._start_program("initdb", "--encoding=UTF8", *options).wait() == 0, (directory / "log").read_text()

    def start(self):
        if self._process and self._process.poll() is None:
            return
        self._process = self._start_program("postgres", "-p", str(self._port), "-h", "127.0.0.1", "-k", "")
        wait_until(self._is_accepting_connections)

    def stop(self):
        """Without a checkpoint, as in a crash."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def create_database(self):
        name = "test_" + secrets.token_hex(4)
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_url(name)

    def _build_url(self, database):
        return f"postgresql://bellwright:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def _is_accepting_connections(self):
        try:
            psycopg.connect(self._build_url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def _start_program(self, program, *arguments):
        with (self._directory / "log").open("a") as log:
            command = [find_binary_directory() / program, "-D", "data", *arguments]
            return subprocess.Popen(command, cwd=self._directory, user=USER, stdout=log, stderr=log)


@contextmanager
def run_cluster():
    with tempfile.TemporaryDirectory(prefix="bellwright-postgres-") as directory:
        cluster = Cluster(Path(directory))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()
