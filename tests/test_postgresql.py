"""The guide to query plans, against a real PostgreSQL that the test starts on loopback."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import rootward as rw
from rootward.cli import main
from rootward.formats import parser
from tests.training.samples import DATA

INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
COUNT = 40
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "''",
    "fsync": "off",
    "logging_collector": "on",
    "log_destination": "stderr,csvlog,jsonlog",
    "log_filename": "server.log",
    "shared_preload_libraries": "auto_explain",
    "auto_explain.log_format": "json",
}

pytestmark = pytest.mark.skipif(not INITDB and not os.environ.get("CI"), reason="PostgreSQL is not installed")


@pytest.fixture(scope="module")
def server():
    """The environment in which `psql` finds it, and the folder of its logs."""
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def run(program, *arguments):
            command = [Path(INITDB).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C")
        options = " ".join(f"-c {name}={value}" for name, value in SETTINGS.items())
        run("pg_ctl", "start", "--timeout=300", "--log=start.log", "-o", f"-p {port} {options}")
        try:
            ours = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": "postgres"}
            yield (
                {name: value for name, value in os.environ.items() if name[:2] != "PG"} | ours,
                Path(folder, "data/log"),
            )
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def psql(server, *statements, flags=("--no-align", "--tuples-only")):
    command = ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", *flags]
    text = ";\n".join(statements)
    return subprocess.run(command, input=text, env=server[0], text=True, check=True, stdout=subprocess.PIPE).stdout


def test_collect_train_and_predict(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    collect = [sys.executable, DATA / "collect_plans.py", "plans.jsonl.gz", "--count", str(COUNT)]
    subprocess.run(collect, env=server[0], check=True)
    for command in (
        ["train", "plans.jsonl.gz", "--target", "Execution Time", "--epochs", "3", "--no-baseline", "-o", "model"],
        ["predict", "model", "plans.jsonl.gz", "-o", "predictions.csv"],
    ):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    rows = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == [f"plans.jsonl.gz:{number + 1}" for number in range(COUNT)]
    assert len({row["prediction"] for row in rows}) > COUNT / 2

    model = rw.load("model")
    query = "SELECT relkind, count(*) FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE attnum > 1 GROUP BY 1"
    before, after = (
        model.predict(parser(**model.reading_)(json.loads(psql(server, f"EXPLAIN ({options}FORMAT JSON) {query}"))))
        for options in ("", "ANALYZE, BUFFERS, WAL, ")
    )
    assert before == after > 0


def test_what_psql_prints_and_each_kind_of_log_hold_the_same_plan(server, tmp_path):
    query = """SELECT relname FROM pg_class WHERE relname <> 'a "b", c' AND relpages > 1 ORDER BY 1"""
    (tmp_path / "printed.txt").write_text(psql(server, f"EXPLAIN (FORMAT JSON) {query}", flags=()))
    want = rw.read(tmp_path / "printed.txt")
    assert want.nodes["Node Type"].tolist() == ["Sort", "Seq Scan"]
    psql(server, "SET auto_explain.log_min_duration = 0", query)
    # The server's own process writes the logs, a little later.
    wait = (
        "FOR n IN 1..3000 LOOP EXIT WHEN pg_read_file('log/server.json') ~ 'Seq Scan'; PERFORM pg_sleep(0.1); END LOOP"
    )
    psql(server, f"DO $$ BEGIN {wait}; END $$")
    for name in "server.log", "server.csv", "server.json":
        got = rw.read(server[1] / name)
        assert len(got) == 1 and got.globals["Execution Time"][0] >= 0
        for column in "Node Type", "Total Cost", "Condition Constants":
            np.testing.assert_equal(got.nodes[column], want.nodes[column])
