"""How a client proves who it is, and checks who the server is."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import grpc

from gradwire._errors import invalid

Method = TypeVar("Method")


@dataclass(frozen=True, slots=True, kw_only=True)
class Tls:
    """The files are PEM, and are read once, on connecting."""

    #: The authority of the server's certificate. By default, the public ones.
    ca_file: str | os.PathLike[str] | None = None
    #: This client's own certificate and key, for a server that asks for one.
    cert_file: str | os.PathLike[str] | None = None
    key_file: str | os.PathLike[str] | None = None
    #: The name in the server's certificate, if it isn't the address's.
    server_name: str | None = None


class Credentials:
    def __init__(self, token: str | None, tls: Tls | bool) -> None:
        if not isinstance(token, str | None):
            raise invalid(f"a token must be a str, but is {type(token).__name__}")
        if not isinstance(tls, Tls | bool | None):
            raise invalid(f"tls must be a bool or a gradwire.Tls, but is {type(tls).__name__}")
        token = (token or "").strip()
        if not all("!" <= character <= "~" for character in token):
            raise invalid("a token is printable ASCII, without spaces")
        self._headers = (("authorization", f"Bearer {token}"),) if token else ()
        self._tls = Tls() if tls is True else tls or None

    def open(self, address: str, options: Sequence[tuple[str, Any]]) -> grpc.Channel:
        tls = self._tls
        if tls is None:
            return grpc.insecure_channel(address, options)
        if (tls.cert_file is None) != (tls.key_file is None):
            raise invalid("TLS needs both cert_file and key_file, or neither")
        if tls.server_name:
            options = (*options, ("grpc.ssl_target_name_override", tls.server_name))
        files = (_read_pem(path) for path in (tls.ca_file, tls.key_file, tls.cert_file))
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(*files), options)

    def sign(self, method: Method) -> Method:
        """The same method, whose calls carry the token."""
        return cast(Method, _Signed(method, self._headers)) if self._headers else method


class _Signed:
    """gRPC's own call credentials need TLS, and start a thread for each call."""

    def __init__(self, method: Any, headers: tuple[tuple[str, str], ...]) -> None:
        self._method = method
        self._headers = headers

    def __call__(self, request: Any, timeout: float | None = None) -> Any:
        return self._method(request, timeout=timeout, metadata=self._headers)

    def future(self, request: Any, timeout: float | None = None) -> Any:
        return self._method.future(request, timeout=timeout, metadata=self._headers)


def _read_pem(path: str | os.PathLike[str] | None) -> bytes | None:
    if path is None:
        return None
    contents = Path(path).read_bytes()
    if b"-----BEGIN " not in contents:
        raise invalid(f"{os.fspath(path)!r} is not a PEM file")
    return contents
