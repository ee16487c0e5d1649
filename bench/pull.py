"""Has the server pull TPC-H `lineitem` from a bucket, with chload and with a bare `INSERT`."""

import argparse
import contextlib
import math
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pyarrow.fs
import rig
from main import CHECKSUM, COLUMNS, FLAT, HOME, MONTHS, make

FILES = 8
KEY, SECRET, REGION = "bench-key", "bench-secret", "us-east-1"


@contextlib.contextmanager
def store() -> Iterator[int]:
    """Runs the MinIO that `scripts/test` installs, and gives its port."""
    port = rig.free_port()
    command = [rig.ROOT / "target/tools/minio/bin/minio", "server", "data", "--quiet"]
    command += ["--address", f"127.0.0.1:{port}", "--certs-dir", "certs"]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with (
        tempfile.TemporaryDirectory(dir=HOME) as folder,
        subprocess.Popen(command, cwd=folder, env=os.environ | settings) as process,
    ):
        try:
            while process.poll() is None and not is_ready(port):
                time.sleep(0.2)
            yield port
        finally:
            process.kill()


def is_ready(port: int) -> bool:
    """Whether the store takes writes."""
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/minio/health/cluster").close()
    except OSError:
        return False
    return True


def upload(port: int) -> int:
    """Puts the table into the bucket `lake` as several files, and gives their size."""
    bucket = pyarrow.fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=REGION,
        endpoint_override=f"http://127.0.0.1:{port}",
        allow_bucket_creation=True,
    )
    bucket.create_dir("lake")
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        generator = [HOME / "main/bin/tpchgen-cli", "parquet", "-s", "1", "--tables", "lineitem"]
        subprocess.run([*generator, "--parts", str(FILES), "--output-dir", folder], check=True)
        files = list(Path(folder).rglob("*.parquet"))
        for file in files:
            pyarrow.fs.copy_files(str(file), f"lake/{file.name}", destination_filesystem=bucket)
        return sum(file.stat().st_size for file in files)


def measure(on: rig.Server, port: int, layout: str, rounds: int) -> tuple[float, float, float]:
    """The median seconds of the bare insert and of chload, and the bytes that chload moves."""
    to_store, to_server = rig.link(port, math.inf), rig.link(on.http, math.inf)
    source = f"s3('http://127.0.0.1:{port}/lake/*.parquet', '{KEY}', '{SECRET}')"
    bare = rig.curl(on.http, f"INSERT INTO bench.lineitem SELECT * FROM {source}", "-d", "")
    ours = [rig.CHLOAD, "replace", "bench.lineitem", "s3://lake/*.parquet", "--all", "--pull"]
    ours += ["--url", f"http://127.0.0.1:{to_server.port}"]
    ours += ["--staging-endpoint", f"http://127.0.0.1:{to_store.port}"]
    ours += ["--staging-server-endpoint", f"http://127.0.0.1:{port}"]
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}
    expected = on.sql(f"SELECT {CHECKSUM} FROM file('{make('parquet', 1)}')")

    def seconds(command: list[str]) -> float:
        on.sql("DROP DATABASE IF EXISTS bench SYNC")
        on.sql("CREATE DATABASE bench")
        on.sql(f"CREATE TABLE bench.lineitem ({COLUMNS}) ENGINE = MergeTree {layout}")
        wall = rig.measure(command, on, on.variables() | keys).wall
        if (found := on.sql(f"SELECT {CHECKSUM} FROM bench.lineitem")) != expected:
            raise RuntimeError(f"the rows and checksum are {found}, not {expected}")
        return wall

    theirs, own = zip(*[(seconds(bare), seconds(ours)) for _ in range(rounds)], strict=True)
    moved = (to_store.bytes_moved + to_server.bytes_moved) / rounds
    return statistics.median(theirs), statistics.median(own), moved


def main() -> None:
    """Runs the benchmark, and prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contender")
    arguments = parser.parse_args()
    print("| Table | Bare insert, s | chload, s | Ratio | Bytes through the client |")
    print("|---|--:|--:|--:|--:|")
    with rig.server(HOME) as on, store() as port:
        size = upload(port)
        for name, layout in {"Unpartitioned": FLAT, "84 months": MONTHS}.items():
            bare, ours, moved = measure(on, port, layout, arguments.rounds)
            print(
                f"| {name} | {bare:.2f} | {ours:.2f} | {ours / bare:.2f} | {moved / size:.2%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
