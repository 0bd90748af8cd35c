"""Serves the report to this machine's browser, with the image, cells and genes read as they are asked for."""

import json
import re
import secrets
import sys
import threading
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.runtime import Runtime
from .marking.session import Session
from .packing import media_type
from .page import Page
from .results import Results
from .run_record import RunRecord

_LOOPBACK = "127.0.0.1"
#: With any port, since a tunnel may have another at its near end.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")
#: A stroke over a million cells fits.
LARGEST_BODY = 8 * 2**20

Answer = tuple[bytes, str]


class Marking(NamedTuple):
    """Where marks are saved, and what writes the results anew from them and returns those, if anything."""

    path: Path
    finish: Callable[[], tuple[Any, RunRecord]] | None = None


class Viewer(ThreadingHTTPServer):
    """A server of one result. No address maps to a file: every answer is computed from the data.

    Other users of the machine, and other sites open in the browser, can reach the loopback address too.
    So every path starts with a secret, which only `url` has. Without `marking`, nothing is ever written.
    """

    def __init__(
        self,
        data: Any,
        run: RunRecord,
        table_key: str | None = None,
        port: int = 0,
        marking: Marking | None = None,
    ) -> None:
        self.table_key = table_key
        self.marking = marking
        self._show(data, run)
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

    def get(self, name: str) -> Answer:
        """The content and its type, or a `LookupError`."""
        if not name:
            return self.html, "text/html; charset=utf-8"
        if (asset := re.fullmatch(r"([0-9]{1,6})/(.+)", name)) is None:
            raise KeyError(name)
        with self.lock, Runtime.create().running():
            return self.sheets[int(asset[1])].asset(asset[2]), media_type(name)

    def post(self, name: str, request: dict[str, Any]) -> Answer:
        """The same for all that concerns marks."""
        if (session := self.session) is None:
            raise KeyError(name)
        with Runtime.create().running():
            if asset := re.fullmatch(r"marking/([0-9]{1,6})/(marks|labels)", name):
                sheet = int(asset[1])
                content = (
                    session.marks_on(sheet) if asset[2] == "marks" else session.labels_on(sheet, request)
                )
                return content, media_type(name)
            actions: dict[str, Callable[[], Any]] = {
                "marking/state": partial(session.state, request.get("isMarking") is True),
                "marking/edit": partial(session.edit, request),
                "marking/question": partial(session.question, request),
                "marking/advice": session.advice,
                "marking/finish": session.finish,
            }
            return json.dumps(actions[name]()).encode(), "application/json"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that moves on drops its requests, which is no fault."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def _show(self, data: Any, run: RunRecord) -> None:
        path, finish = self.marking or (None, None)
        with Runtime.create().running():
            page = Page.of(Results.of(data, self.table_key), run, table_key=self.table_key, served=True)
            self.html = "".join(page.html(marks_file=path, can_finish=finish is not None)).encode()
        self.sheets = page.sources
        show_finished = None if finish is None else lambda: self._show(*finish())
        self.session: Session | None = None if path is None else Session(page, path, show_finished)


class _Refusal(Exception):
    """Its arguments are a status and the reason."""


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    #: In seconds. A request that never ends must not hold its thread.
    timeout = 60

    def do_GET(self) -> None:
        if secrets.compare_digest(self.path.encode(), f"/{self.server.secret}".encode()):
            self._send(HTTPStatus.FOUND, b"", "text/plain", Location=f"{self.path}/")
        else:
            self._answer(self.server.get)

    def do_POST(self) -> None:
        self._answer(lambda name: self.server.post(name, self._request()))

    def log_message(self, format: str, *arguments: Any) -> None:
        """The terminal is kept for the address."""

    def _answer(self, make: Callable[[str], Answer]) -> None:
        try:
            self._require_own_site()
            secret, _, name = self.path.removeprefix("/").partition("/")
            if not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
                raise KeyError(self.path)
            content, kind = make(name)
        except _Refusal as refusal:
            self._refuse(*refusal.args)
        except InputError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except LookupError:
            self._refuse(HTTPStatus.NOT_FOUND, "Open the address that `spatialmodel view` printed.")
        else:
            self._send(HTTPStatus.OK, content, kind)

    def _require_own_site(self) -> None:
        """Another site may link to the page, and nothing more, even if it has learnt the secret."""
        host = self.headers.get("Host", "")
        is_link = self.command == "GET" and self.headers.get("Sec-Fetch-Dest") == "document"
        is_own = is_link or self.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")
        if not (is_own and _OWN_HOST.fullmatch(host) and self.headers["Origin"] in (None, f"http://{host}")):
            raise _Refusal(HTTPStatus.FORBIDDEN, "Requests from other sites are refused.")

    def _request(self) -> dict[str, Any]:
        # A form cannot send this type, and a browser asks before it lets another site's script do so.
        if self.headers.get_content_type() != "application/json":
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "A request must be JSON.")
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", length):
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "A request must give its length.")
        if int(length) > LARGEST_BODY:
            raise _Refusal(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "That is too much at once. Use shorter strokes."
            )
        try:
            request = json.loads(self.rfile.read(int(length)))
        except (ValueError, RecursionError):
            request = None
        if not isinstance(request, dict):
            raise InputError("A request must be a JSON object.")
        return request

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, reason.encode(errors="replace"), "text/plain; charset=utf-8")

    def _send(self, status: HTTPStatus, content: bytes, kind: str, **headers: str) -> None:
        self.send_response(status)
        headers |= {"Content-Type": kind, "Content-Length": str(len(content)), "Cache-Control": "no-store"}
        headers |= {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
