"""ClickHouse's HTTP interface, as far as the tests use it, in front of the engine that chdb-core embeds.

Usage: server.py FOLDER PORT USER PASSWORD

The engine cannot listen, and has no accounts. Here `default` needs no password, and USER needs PASSWORD.
"""

import base64
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qsl, urlsplit

from chdb import _chdb

FOLDER, PORT, USER, PASSWORD = sys.argv[1:]

# An INSERT whose data follows it on the next line.
INSERT = re.compile(
    rb"\s*(INSERT\s+INTO\s[^\n]*?)\s+FORMAT\s+(\w+)[ \t]*\r?\n", re.IGNORECASE
)
# The other parameters of a URL are settings.
NOT_SETTINGS = {"query", "query_id", "default_format", "wait_end_of_query"}
# By the code of an exception. Any other is 500.
STATUS = {47: 404, 60: 404, 62: 400, 81: 404, 115: 404, 117: 400, 497: 403, 516: 403}

running: set[str] = set()
running_lock = threading.Lock()


def exception(code: int, text: str, name: str) -> RuntimeError:
    return RuntimeError(f"Code: {code}. DB::Exception: {text}. ({name})")


@contextmanager
def claimed(query_id: str | None) -> Iterator[None]:
    """Only one query of an id runs at a time."""
    if not query_id:
        yield
        return
    with running_lock:
        if query_id in running:
            text = f"Query with id = {query_id} is already running"
            raise exception(216, text, "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING")
        running.add(query_id)
    try:
        yield
    finally:
        running.remove(query_id)


def execute(parameters: dict[str, str], body: bytes) -> bytes:
    text = (
        parameters["query"].encode() + b"\n" + body if "query" in parameters else body
    )
    with closing(_chdb.connect(FOLDER)) as session:
        settings = [
            f"{name} = {value if value.isdigit() else repr(value)}"
            for name, value in parameters.items()
            if name not in NOT_SETTINGS
        ]
        if settings:
            session.query("SET " + ", ".join(settings))
        if head := INSERT.match(text):
            # chDB's own send_insert keeps quiet about errors such as too many parts.
            with NamedTemporaryFile(dir=".") as data:
                data.write(memoryview(text)[head.end() :])
                data.flush()
                into, form = head[1].decode(), head[2].decode()
                session.query(f"{into} FROM INFILE {data.name!r} FORMAT {form}")
            return b""
        form = parameters.get("default_format", "TabSeparated")
        return bytes(session.query(text.decode(), form).bytes())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.answer(200, b"Ok.\n")

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        try:
            self.log_in()
            with claimed(parameters.get("query_id")):
                output = execute(parameters, body)
        except (RuntimeError, UnicodeError) as error:
            found = re.search(r"Code: (\d+)\.", str(error))
            code = int(found[1]) if found else 1001
            self.answer(STATUS.get(code, 500), f"{error}\n".encode(), code)
        else:
            self.answer(200, output)

    def log_in(self) -> None:
        basic = self.headers.get("Authorization", "").removeprefix("Basic ")
        user, _, password = base64.b64decode(basic).decode().partition(":")
        if (user or "default", password) not in [("default", ""), (USER, PASSWORD)]:
            cause = "password is incorrect, or there is no user with such name"
            text = f"{user}: Authentication failed: {cause}"
            raise exception(516, text, "AUTHENTICATION_FAILED")

    def answer(self, status: int, body: bytes, code: int | None = None) -> None:
        self.send_response_only(status)
        if code is not None:
            self.send_header("X-ClickHouse-Exception-Code", str(code))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    # The engine runs while it has a session.
    with closing(_chdb.connect(FOLDER)):
        Server(("127.0.0.1", int(PORT)), Handler).serve_forever()
