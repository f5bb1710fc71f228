"""A real PostgreSQL server on loopback, in a temporary folder."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest

PASSWORD = "only-for-tests"


def find_programs():
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    return max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)


class Postgres:
    """`with Postgres() as server: url = server.new_database()`. Skips the test if it is not installed."""

    def __enter__(self):
        self._programs = find_programs() or pytest.skip("PostgreSQL is not installed")
        self._folder = Path(tempfile.mkdtemp(prefix="figleaf-postgres-"))
        self._data = self._folder / "data"
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        options = ["--username=figleaf", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8"]
        self._run("initdb", *options, "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        if not self._running():
            options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
            self._run("pg_ctl", "start", "--wait", "--log=server.log", f"--options={options}")

    def stop(self):
        if self._running():
            self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """As a hung machine looks from outside: connections stay open, and nothing answers."""
        server = psutil.Process(int((self._data / "postmaster.pid").read_text().split()[0]))
        server.suspend()
        processes = [server]
        try:
            for child in server.children():
                child.suspend()
                processes.append(child)
            yield
        finally:
            for process in processes:
                process.resume()

    def url(self, name):
        return f"postgresql://figleaf:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"figleaf{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _running(self):
        return (self._data / "postmaster.pid").exists()

    def _run(self, program, *arguments):
        command = [self._programs / program, f"--pgdata={self._data}", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server
