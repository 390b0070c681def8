"""PostgreSQL, an S3 server and nginx, on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import httpx
import psycopg

from tests.support.programs import find_program
from tests.support.waiting import find_free_port, is_listening, wait_until


@contextmanager
def run_server(command, port, **options):
    process = subprocess.Popen(command, **options)
    try:
        wait_until(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None
        yield process
    finally:
        process.terminate()
        process.wait()


class Postgres:
    password = "pg-s3cret"

    def __init__(self, host="127.0.0.1"):
        self.host = host
        self.port, self._directory, self._numbers = find_free_port(), Path(mkdtemp()), count()
        self._user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
        (self._directory / "password").write_text(self.password)
        if self._user:
            shutil.chown(self._directory, self._user)

    def __enter__(self):
        self._run(
            "initdb", "-U", "farm", "-E", "UTF8", "--auth=scram-sha-256", "--pwfile=password", "-N"
        )
        (self._directory / "data" / "pg_hba.conf").write_text(
            "host all all samenet scram-sha-256\n"
        )
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._directory)

    def start(self):
        options = f"-p {self.port} -h {self.host} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", "log")
        return self

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def create_database(self):
        server = f"postgresql://farm:{self.password}@{self.host}:{self.port}"
        name = f"farm_{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, name, *arguments):
        command = [find_program(name), "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self._directory, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def run_s3_server(directory):
    """Gives the variables with which `s3://farm` is reached."""
    (directory / "farm").mkdir(parents=True)
    address = f"127.0.0.1:{(port := find_free_port())}"
    options = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(directory.parent)}
    credentials = {"MINIO_ROOT_USER": "barn", "MINIO_ROOT_PASSWORD": "s3-s3cret"}
    command = [find_program("minio"), "server", "--quiet", "--address", address, directory]
    with run_server(command, port, env=options | credentials):
        health_url = f"http://{address}/minio/health/cluster"
        wait_until(lambda: httpx.get(health_url, trust_env=False).is_success)
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": "barn",
            "AWS_SECRET_ACCESS_KEY": "s3-s3cret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
