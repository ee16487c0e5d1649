"""Loads TPC-H `lineitem` through a bucket: pulled by the server, and staged by chload."""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import data
import method
import pyarrow.fs
import rig
from data import FLAT, LINEITEM, MONTHS
from method import Contender
from rig import HOME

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


def measure(on: rig.Server, port: int, layout: str, rounds: int) -> tuple[method.Runs, float]:
    """The runs, and the bytes that chload moves in one with `--pull`."""
    to_store, to_server = rig.link(port), rig.link(on.http)
    parquet, endpoint = data.lineitem("parquet"), f"http://127.0.0.1:{port}"
    source = f"s3('{endpoint}/lake/*.parquet', '{KEY}', '{SECRET}')"
    bare = rig.curl(on.http, f"INSERT INTO bench.t SELECT * FROM {source}", "-d", "")
    pulled = [rig.CHLOAD, "replace", "bench.t", "s3://lake/*.parquet", "--all", "--pull"]
    pulled += ["--url", f"http://127.0.0.1:{to_server.port}"]
    pulled += ["--staging-endpoint", f"http://127.0.0.1:{to_store.port}"]
    pulled += ["--staging-server-endpoint", endpoint]
    contenders = {"`INSERT … FROM s3()`": Contender(bare), "chload `--pull`": Contender(pulled)}
    if layout == FLAT:
        staged = [rig.CHLOAD, "replace", "bench.t", str(parquet), "--all"]
        staged += ["--staging", "s3://lake/staging", "--staging-endpoint", endpoint]
        contenders["chload `--staging`, from a local file"] = Contender(staged, is_slow=True)
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}
    expected = on.sql(f"SELECT {LINEITEM.checksum()} FROM file('{parquet}')")

    def run(contender: Contender) -> rig.Measure:
        on.reset()
        on.sql(f"CREATE TABLE bench.t ({LINEITEM.definition()}) ENGINE = MergeTree {layout}")
        return rig.measure(contender.command, on, keys)

    def check() -> None:
        method.require_equal(on.sql(f"SELECT {LINEITEM.checksum()} FROM bench.t"), expected)

    runs = method.compare(contenders, rounds, run, check)
    return runs, (to_store.bytes_moved + to_server.bytes_moved) / (rounds + 1)


def main() -> None:
    """Runs the benchmark, and prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contender")
    arguments = parser.parse_args()
    print(method.HEADER)
    with rig.server() as on, store() as port:
        size = upload(port)
        for name, layout in {"Unpartitioned": FLAT, "84 months": MONTHS}.items():
            runs, moved = measure(on, port, layout, arguments.rounds)
            method.show(f"{name}; {moved / size:.2%} of the bytes pass the client", runs)


if __name__ == "__main__":
    main()
