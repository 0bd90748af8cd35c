"""Serves the report to this machine's browser, with the image, cells and genes read as they are asked for."""

import re
import secrets
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from ..core.errors import InputError
from ..core.runtime import Runtime
from .packing import media_type
from .page import Page
from .results import Results
from .run_record import RunRecord

_LOOPBACK = "127.0.0.1"


class Viewer(ThreadingHTTPServer):
    """A server of one result. No address maps to a file: every answer is computed from the data.

    Other users of the machine, and other sites open in the browser, can reach the loopback address too.
    So every path starts with a secret, which only `url` has.
    """

    def __init__(self, data: Any, run: RunRecord, table_key: str | None = None, port: int = 0) -> None:
        with Runtime.create().running():
            page = Page.of(Results.of(data, table_key), run, table_key=table_key, served=True)
            self.html = "".join(page.html()).encode()
        self.sheets = page.sources
        self.secret = secrets.token_urlsafe(16)
        # Assets are made one at a time, which bounds the memory.
        self.lock = threading.Lock()
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise InputError(f"The port {port} cannot be used: {error.strerror}.") from error

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_port}/{self.secret}/"

    def answer(self, path: str) -> tuple[bytes, str]:
        """The content and its type, or a `LookupError`."""
        secret, _, name = path.removeprefix("/").partition("/")
        if not secrets.compare_digest(secret.encode(), self.secret.encode()):
            raise KeyError(path)
        if not name:
            return self.html, "text/html; charset=utf-8"
        if (asset := re.fullmatch(r"([0-9]{1,6})/(.+)", name)) is None:
            raise KeyError(path)
        with self.lock, Runtime.create().running():
            return self.sheets[int(asset[1])].asset(asset[2]), media_type(name)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that moves on drops its requests, which is no fault."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        try:
            content, kind = self.server.answer(self.path)
        except LookupError:
            self.send_error(HTTPStatus.NOT_FOUND, explain="Open the address that `spatialmodel view` printed")
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *arguments: Any) -> None:
        """The terminal is kept for the address."""
