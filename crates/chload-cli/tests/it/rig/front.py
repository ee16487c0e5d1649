"""Speaks ClickHouse's HTTP interface for an embedded engine that cannot listen, until input closes.

python front.py WHEEL_FOLDER PORT

Statements, settings and rows go to the real engine. There are no users, and no reply is streamed.
"""

import email.parser
import json
import os
import re
import sys
import tempfile
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

sys.path.insert(0, sys.argv[1])
from chdb import _chdb

DATA = Path("data").absolute()
running_queries = {}
sessions = set()


def literal(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def parameters_of(url):
    return dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))


class Query:
    """One request, on a connection of its own."""

    def __init__(self, parameters, cleanup):
        self.parameters = parameters
        self.cleanup = cleanup
        self.engine = cleanup.enter_context(closing(_chdb.connect(str(DATA))))

    def save(self, data):
        file = self.cleanup.enter_context(tempfile.NamedTemporaryFile(buffering=0))  # noqa: SIM115
        file.write(data)
        return literal(file.name)

    def decompress(self, data, method):
        source = f"file({self.save(data)}, RawBLOB, 'data String', {literal(method)})"
        return self.engine.query(f"SELECT data FROM {source}", "RawBLOB").bytes()

    def read_form(self, content_type, body):
        """Takes the form's values and temporary tables, and gives its statement."""
        form = email.parser.BytesParser().parsebytes(
            f"Content-Type: {content_type}\r\n\r\n".encode() + body
        )
        for part in form.get_payload():
            name = part.get_param("name", header="Content-Disposition")
            value = part.get_payload(decode=True)
            if not part.get_filename():
                self.parameters[name] = value.decode()
                continue
            columns = self.parameters.pop(f"{name}_structure")
            layout = self.parameters.pop(f"{name}_format")
            self.engine.query(f"CREATE TEMPORARY TABLE {name} ({columns})", "TSV")
            source = f"FROM INFILE {self.save(value)} FORMAT {layout}"
            self.engine.query(f"INSERT INTO {name} {source}", "TSV")
        return self.parameters.pop("query").encode()

    def admit(self):
        """Refuses an unknown session, and a query id that is in use."""
        session = self.parameters.pop("session_id", None)
        if self.parameters.pop("session_check", "0") == "1" and session not in sessions:
            raise RuntimeError("Code: 372. DB::Exception: Session not found.")
        sessions.add(session)
        query_id = self.parameters.pop("query_id", self)
        if running_queries.setdefault(query_id, self) is not self:
            raise RuntimeError("Code: 216. DB::Exception: Query is already running.")
        self.cleanup.callback(running_queries.pop, query_id)

    def run(self, body):
        output_format = self.parameters.pop("default_format", "TSV")
        if database := self.parameters.pop("database", None):
            self.engine.query(f"USE `{database}`", "TSV")
        for name in ("session_timeout", "wait_end_of_query"):
            self.parameters.pop(name, None)
        # The embedded engine has other defaults than a server for these two.
        settings = {"implicit_select": "0", "storage_file_read_method": "pread", **self.parameters}
        assignments = ", ".join(f"{name} = {literal(value)}" for name, value in settings.items())
        self.engine.query(f"SET {assignments}", "TSV")

        statement, _, rows = body.partition(b"\n")
        start, _, layout = statement.rpartition(b" FORMAT ")
        if rows and start.startswith(b"INSERT INTO") and layout.isalnum():
            body = b"%s FROM INFILE %s FORMAT %s" % (start, self.save(rows).encode(), layout)
        return self.engine.query(body, output_format)


class Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def read_body(self):
        if length := self.headers["Content-Length"]:
            return self.rfile.read(int(length))
        body = bytearray()
        while self.headers["Transfer-Encoding"]:
            length = int(self.rfile.readline(), 16)
            body += self.rfile.read(length)
            self.rfile.readline()
            if length == 0:
                break
        return bytes(body)

    def execute(self, body):
        with ExitStack() as cleanup:
            query = Query(parameters_of(self.path), cleanup)
            query.admit()
            if method := self.headers["Content-Encoding"]:
                body = query.decompress(body, method)
            if self.headers.get_content_maintype() == "multipart":
                body = query.read_form(self.headers["Content-Type"], body)
            result = query.run(body)
            return result.bytes(), {"read_rows": str(result.storage_rows_read())}

    def do_POST(self):
        body = self.read_body()
        try:
            reply, summary = self.execute(body)
            self.send_response_only(200)
            self.send_header("X-ClickHouse-Query-Id", parameters_of(self.path).get("query_id", ""))
            self.send_header("X-ClickHouse-Summary", json.dumps(summary))
        except RuntimeError as error:
            reply = str(error).encode()
            self.send_response_only(500)
            if code := re.search(r"Code: (\d+)", str(error)):
                self.send_header("X-ClickHouse-Exception-Code", code[1])
        self.send_header("Content-Length", str(len(reply)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply)


class Listener(ThreadingHTTPServer):
    request_queue_size = 256


# Without this folder, a DROP that waits for its data to go never ends.
(DATA / "metadata").mkdir(parents=True, exist_ok=True)
# The engine runs for as long as it has a connection.
with closing(_chdb.connect(str(DATA))):
    listener = Listener(("127.0.0.1", int(sys.argv[2])), Front)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    sys.stdin.read()
    os._exit(0)
