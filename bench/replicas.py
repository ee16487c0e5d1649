"""Two replicas of ClickHouse 25.8 and their ZooKeeper, from what `scripts/test` installs."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rig

SERVERS = rig.ROOT / "target/tools/servers"
JARS = "zookeeper zookeeper-jute metrics-core snappy-java slf4j-api slf4j-nop commons-io"


def start(stack: contextlib.ExitStack) -> list[rig.Server]:
    """Starts them, and leaves it to `stack` to end them."""
    keeper = rig.free_port()
    settings = f"dataDir=data\nclientPortAddress=127.0.0.1\nclientPort={keeper}\n"
    jars = [f"{SERVERS}/keeper/usr/share/java/{jar}.jar" for jar in JARS.split()]
    java = ["java", "-cp", ":".join(jars), "org.apache.zookeeper.server.ZooKeeperServerMain"]
    launch(stack, [*java, "./zoo.cfg"], {"zoo.cfg": settings + "admin.enableServer=false"}, keeper)
    return [replica(stack, keeper) for _ in range(2)]


def replica(stack: contextlib.ExitStack, keeper: int) -> rig.Server:
    """Starts one server."""
    http = rig.free_port()
    config = f"""<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{http}</http_port>
    <interserver_http_port>{rig.free_port()}</interserver_http_port>
    <interserver_http_host>127.0.0.1</interserver_http_host>
    <interserver_listen_host>127.0.0.1</interserver_listen_host>
    <zookeeper><node><host>127.0.0.1</host><port>{keeper}</port></node></zookeeper>
    <path>./data/</path><users_config>users.xml</users_config>
    <logger><level>fatal</level><console>1</console></logger>
    <skip_binary_checksum_checks>true</skip_binary_checksum_checks>
    <mlock_executable>false</mlock_executable>
    <send_crash_reports><enabled>false</enabled></send_crash_reports></clickhouse>"""
    script = rig.ROOT / "crates/chload-cli/tests/it/rig/full_server.py"
    command = [sys.executable, str(script), str(SERVERS / "25.8")]
    pid = launch(stack, command, {"config.xml": config, "users.xml": rig.USERS}, http)
    return rig.Server(http, tcp=0, pid=pid)


def launch(
    stack: contextlib.ExitStack, command: list[str], files: dict[str, str], port: int
) -> int:
    """Runs `command` in a folder of these `files` until it listens, and gives its process id."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=rig.HOME)))
    for name, text in files.items():
        (folder / name).write_text(text)
    env = os.environ | {"CLICKHOUSE_WATCHDOG_ENABLE": "0", "AWS_EC2_METADATA_DISABLED": "true"}
    process = subprocess.Popen(
        command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    while process.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return process.pid
        time.sleep(0.1)
    raise RuntimeError(f"{command[0]} has ended with {process.returncode}")
