"""The benchmark's server, its proxies, and the measuring of one run."""

import base64
import contextlib
import json
import math
import os
import queue
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / "target/bench"
CHLOAD = str(ROOT / "target/release/chload")
# The seconds after which a contender is stopped, and the benchmark fails.
PATIENCE = 600
USER, PASSWORD = "bench", "bench"
USERS = f"""<clickhouse><quotas><default/></quotas>
<profiles><default/><boot><max_sessions_for_user>1</max_sessions_for_user></boot></profiles>
<users><default><password/><profile>boot</profile></default>
<{USER}><password>{PASSWORD}</password><access_management>1</access_management></{USER}></users>
</clickhouse>"""


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Server:
    """A running ClickHouse."""

    http: int
    tcp: int
    pid: int

    def sql(self, query: str) -> str:
        """Runs a statement, and gives its result as TSV."""
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.http}/?default_format=TSV",
            query.encode(),
            {"Authorization": f"Basic {login}"},
        )
        with urllib.request.urlopen(request) as reply:
            return str(reply.read().decode().strip())

    def cpu(self) -> float:
        """The seconds of CPU that it has used."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def bytes_written(self) -> int:
        """All that it has written to files and sockets."""
        lines = Path(f"/proc/{self.pid}/io").read_text().splitlines()
        return int(dict(line.split(": ") for line in lines)["wchar"])

    def variables(self) -> dict[str, str]:
        """The environment in which a loader finds it."""
        url = f"http://127.0.0.1:{self.http}"
        return {"CLICKHOUSE_URL": url, "CLICKHOUSE_USER": USER, "CLICKHOUSE_PASSWORD": PASSWORD}

    def reset(self) -> None:
        """Makes the database `bench` anew."""
        self.sql("DROP DATABASE IF EXISTS bench SYNC")
        self.sql("CREATE DATABASE bench")


@contextlib.contextmanager
def server() -> Iterator[Server]:
    """Runs the engine behind `--local`, with the native port too, which some loaders need."""
    with tempfile.TemporaryDirectory(dir=HOME) as name:
        folder, http, tcp = Path(name), free_port(), free_port()
        check = subprocess.check_output([CHLOAD, "check", "--json", "--local", folder / "probe"])
        version = json.loads(check)["version"].rpartition(".")[0]
        usual = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "chload"
        engine = Path(os.environ.get("CHLOAD_CACHE_DIR", usual)) / f"chdb-core-{version}"
        (folder / "users.xml").write_text(USERS)
        (folder / "config.xml").write_text(
            f"<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{http}</http_port>"
            f"<tcp_port>{tcp}</tcp_port><users_config>{folder}/users.xml</users_config></clickhouse>"
        )
        launch = [sys.executable, "-I", ROOT / "crates/chload/src/server/local/launch.py"]
        with subprocess.Popen(
            [*launch, engine, folder, "TCP HTTP"],
            stdin=subprocess.PIPE,
            env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true"},
        ) as process:
            while not (folder / "port").exists() and process.poll() is None:
                time.sleep(0.05)
            yield Server(http, tcp, process.pid)


def curl(port: int, query: str, *rest: str) -> list[str]:
    """The command that sends a bare statement, with the settings that make it fastest."""
    settings = {"max_insert_threads": 2, "max_partitions_per_insert_block": 0, "query": query}
    # With `-T`, curl would add the file's name to a path that is part of the URL.
    target = ["--request-target", f"/?async_insert=0&{urlencode(settings)}"]
    login = ["-u", f"{USER}:{PASSWORD}"]
    return ["curl", "-sS", "--fail-with-body", *login, *target, f"http://127.0.0.1:{port}", *rest]


# Pieces of data, each with the time at which it arrives.
InFlight = queue.Queue[tuple[float, bytes]]


@dataclass
class Link:
    """A running proxy, the bytes that have passed it in both directions, and the HTTP requests."""

    port: int
    bytes_moved: int = 0
    requests: int = 0


def link(port: int, bits_per_second: float = math.inf, round_trip: float = 0) -> Link:
    """Starts a proxy to `port` whose connections share one upstream rate. It delays all data by
    half of `round_trip` in each direction, but not the opening of a connection."""
    listener = socket.create_server(("127.0.0.1", 0))
    started = Link(int(listener.getsockname()[1]))
    turn, free_at = threading.Lock(), [0.0]

    def receive(source: socket.socket, in_flight: InFlight, is_upstream: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                with turn:
                    started.bytes_moved += len(data)
                    due = time.monotonic()
                    if is_upstream:
                        started.requests += bool(re.match(rb"(GET|POST) /", data))
                        # A little credit makes up for sleeps that end late.
                        start = max(free_at[0], due - 0.005)
                        due = free_at[0] = start + len(data) * 8 / bits_per_second
                in_flight.put((due + round_trip / 2, data))
        in_flight.put((0, b""))

    def deliver(in_flight: InFlight, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for due, data in iter(in_flight.get, (0, b"")):
                time.sleep(max(0.0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept() -> None:
        while True:
            client, upstream = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for end in (client, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for source, sink in ((client, upstream), (upstream, client)):
                in_flight: InFlight = queue.Queue(maxsize=4)
                receiving = (source, in_flight, source is client)
                threading.Thread(target=receive, args=receiving, daemon=True).start()
                threading.Thread(target=deliver, args=(in_flight, sink), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return started


@dataclass
class Measure:
    """What one run cost."""

    wall: float
    client_cpu: float
    server_cpu: float
    peak_mib: float


def measure(command: list[str], on: Server, more_env: dict[str, str] | None = None) -> Measure:
    """Runs `command` to its end. One that prints `seconds N` last has timed its own work."""
    with tempfile.TemporaryFile("w+") as output:
        env = os.environ | on.variables() | (more_env or {})
        cpu, start = on.cpu(), time.perf_counter()
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output)
        limit = threading.Timer(PATIENCE, process.kill)
        limit.start()
        _, status, usage = os.wait4(process.pid, 0)
        limit.cancel()
        wall, cpu = time.perf_counter() - start, on.cpu() - cpu
        process.returncode = status
        output.seek(0)
        words = output.read().split()
    if status:
        raise RuntimeError(" ".join(words[-60:]))
    if words[-2:-1] == ["seconds"]:
        wall = float(words[-1])
    client_cpu = usage.ru_utime + usage.ru_stime
    return Measure(wall, client_cpu, cpu, usage.ru_maxrss / 1024)
