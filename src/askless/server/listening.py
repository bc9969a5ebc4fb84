"""The listening socket. It is bound before the model loads, so that a taken port is reported at once."""

import ipaddress
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from askless.core.errors import AsklessError, worded

BACKLOG = 2048
SHUTDOWN_SECONDS = 5


class Listener:
    def __init__(self, host: str, port: int) -> None:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        except (OSError, UnicodeError):
            raise AsklessError(
                f"The host is {host!r}; use an address of this machine, such as 127.0.0.1."
            ) from None
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        # asyncio turns off Nagle's 40 ms delay only on sockets that name TCP as their protocol.
        self._socket = socket.socket(family, kind, protocol)
        try:
            if os.name == "posix":  # on Windows the same option would let two servers share a port
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(address)
        except OSError as error:
            self._socket.close()
            raise AsklessError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. "
                f"Choose another {worded('--port or --host', 'port or host')}."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self._socket.getsockname()[0]).is_loopback

    def serve(self, app: ASGIApp, announce: Callable[[str], None]) -> None:
        """Accept connections until interrupted. `announce` gets the page's address."""
        host, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(host)
        shown = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
        try:
            self._socket.listen(BACKLOG)
        except OSError as error:
            raise AsklessError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another {worded('--port', 'port')}."
            ) from None
        announce(f"http://{shown}:{port}/")
        config = uvicorn.Config(
            app, log_level="error", access_log=False, ws="none", timeout_graceful_shutdown=SHUTDOWN_SECONDS
        )
        with suppress(KeyboardInterrupt):  # uvicorn raises it again after a clean shutdown
            uvicorn.Server(config).run([self._socket])
