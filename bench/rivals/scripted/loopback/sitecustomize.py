"""Keeps the sockets of every Python process that has this folder on its path on the loopback address.

NVFlare's simulator finds free ports by binding to all addresses, and its own address by connecting to a
foreign one. It has no setting for either, and carries on when the second fails.
"""

import errno
import ipaddress
import socket
from collections.abc import Callable
from typing import Any

_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


def _kept_local(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: socket.socket, address: Any) -> Any:
        if self.family in _LOOPBACK:
            host, *rest = address
            if host in ("", "0", "0.0.0.0", "::", "localhost"):
                address = (_LOOPBACK[self.family], *rest)
            elif not _is_loopback(host):
                raise OSError(errno.ENETUNREACH, f"{host} is not the loopback address")
        return method(self, address)

    return call


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


for _name in ("bind", "connect", "connect_ex"):
    setattr(socket.socket, _name, _kept_local(getattr(socket.socket, _name)))
