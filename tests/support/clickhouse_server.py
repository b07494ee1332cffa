"""ClickHouse over HTTP: a real server if a variable names one, or chDB behind the same protocol."""

import base64
import contextlib
import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import clickhouse_connect

PASSWORD = "hunter2-clickhouse"


@contextlib.contextmanager
def database_on_test_server():
    """The address of an empty database, or "" for chDB."""
    if not (address := os.environ.get("TURNSTREAM_TEST_CLICKHOUSE_URL")):
        yield ""
        return
    name = f"test_{uuid.uuid4().hex}"
    with contextlib.closing(clickhouse_connect.get_client(dsn=address)) as client:
        client.command(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(address)._replace(path=f"/{name}").geturl()
        finally:
            client.command(f"DROP DATABASE {name}")


class ChdbOverHttp:
    """While `down` is set, it hangs up on every request. A `refusal` is a status and a body."""

    def __init__(self, folder, tls=None):
        self.down, self.refusal, self.folder = False, None, str(folder)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.handle_error = self, lambda *_: None
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        scheme = "https" if tls else "http"
        self.url = f"{scheme}://ann:{PASSWORD}@127.0.0.1:{self._http.server_port}/default"

    def __enter__(self):
        self._keeps_open = self._connect()
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self._keeps_open.close()

    def answer(self, options, body):
        query = "\n".join(filter(None, [options.pop("query", ""), body.decode()]))
        parameters = {k[6:]: options.pop(k) for k in list(options) if k.startswith("param_")}
        for of_the_protocol in ("database", "query_id", "wait_end_of_query"):
            options.pop(of_the_protocol, None)
        with contextlib.closing(self._connect()) as session:
            if options:
                session.query("SET " + ", ".join(f"{k} = '{v}'" for k, v in options.items()))
            return session.query(query, "TabSeparated", params=parameters).bytes()

    def _connect(self):
        import chdb

        return chdb.connect(self.folder)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.owner.down:
            return
        status, options = 200, dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        login = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {login}":
            status, answer = 403, b"Code: 516. DB::Exception: Refused. (AUTHENTICATION_FAILED)"
        elif self.server.owner.refusal:
            status, answer = self.server.owner.refusal
        else:
            try:
                answer = self.server.owner.answer(options, body)
            except RuntimeError as error:
                status, answer = 400, str(error).encode()
        self.send_response(status)
        if status != 200 and answer.startswith(b"Code: "):
            self.send_header("X-ClickHouse-Exception-Code", answer[6:].split(b".")[0].decode())
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST

    def log_message(self, *_):
        pass
