"""Messages that a local process without the secret might send to the run's own sockets."""

import random
import socket
import struct
import time
from contextlib import suppress

import psutil

from training.serialization import pack

_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL".ljust(55, b"\0")
_READY = b"\x05READY\x0bSocket-Type" + struct.pack(">I", 6) + b"DEALER"
_HANDSHAKE = _GREETING + bytes((4, len(_READY))) + _READY


def _build_frame(body: bytes, *, more: bool = False, size: int | None = None) -> bytes:
    return struct.pack(">BQ", 2 + more, size or len(body)) + body


def send_malformed_messages(process: psutil.Process, generator: random.Random) -> bool:
    """Send each kind of invalid message to some ports of `process`, and return whether any was open."""
    noise = generator.randbytes(1000)
    forged_bodies = (pack({"error": "forged"}), b'{"secret": "0", "protocol": 1}', b"\3farewell", b"", noise)
    messages = (
        (noise, b""),
        (_HANDSHAKE, b"".join(map(_build_frame, forged_bodies))),
        (_HANDSHAKE, _build_frame(noise, more=True) * 100 + _build_frame(bytes(4 << 20))),
        (_HANDSHAKE, _build_frame(noise, size=1 << 40)),
    )
    addresses = [each.laddr for each in process.net_connections("tcp4") if each.status == psutil.CONN_LISTEN]
    has_connected = False
    for address in generator.sample(addresses, min(4, len(addresses))):
        for prefix, payload in messages:
            with suppress(OSError), socket.create_connection(address, timeout=1) as connection:
                time.sleep(0.03)
                # The port may have passed to another program since it was listed.
                if connection.getsockname() in [each.raddr for each in process.net_connections("tcp4")]:
                    has_connected = True
                    connection.sendall(prefix)
                    time.sleep(0.03)
                    connection.sendall(payload)
    return has_connected
