"""The ZeroMQ connection to one plugin. docs/protocol.md describes the messages."""

import hmac
import json
import os
import secrets
import time
from collections.abc import Callable
from typing import Any

import zmq

from pyagent.errors import EmulatorLost, MsxError, PluginError
from pyagent.system import get_thread_ids

PROTOCOL = 1
MAX_BYTES = 64 << 20
_VERB_BYTES = 8
_POLL_SECONDS = 0.1
_ZMQ_THREAD_COUNT = 2  # a context's I/O thread and reaper thread
_SNDMORE, _RCVMORE = int(zmq.SNDMORE), int(zmq.RCVMORE)
# The first byte of a message from the plugin.
_REPLY, _ERROR, _HEARTBEAT, _SESSION_END = (bytes((kind,)) for kind in range(4))


class SessionClosed(EmulatorLost):
    """The plugin in a window has ended the session. The message is its JSON."""


class PrivateContext:
    """A ZeroMQ context for one group of connections, so that its `thread_ids` can be pinned with them."""

    def __init__(self, max_connections: int) -> None:
        self._context = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, max_connections + 1)
        self._sockets: list[zmq.Socket[bytes]] = []
        old_threads = get_thread_ids(os.getpid())
        self._context.socket(zmq.ROUTER).close()  # the first socket starts the threads
        new_threads = get_thread_ids(os.getpid()) - old_threads
        # Any other count means that the application started threads of its own meanwhile.
        self.thread_ids = new_threads if len(new_threads) == _ZMQ_THREAD_COUNT else set()

    def open_router(self) -> zmq.Socket[bytes]:
        self._sockets.append(self._context.socket(zmq.ROUTER))
        return self._sockets[-1]

    def close_if_unused(self) -> None:
        if all(socket.closed for socket in self._sockets):
            self._context.term()


class Connection:
    """A ROUTER socket on loopback that accepts messages only from the peer that sent `secret`.

    `get_exit_reason` returns why the emulator has exited, or None while it runs. After an exception at any
    point in `send` or `receive`, the next `send` and `receive` are a matching request and reply.
    """

    def __init__(self, context: PrivateContext | None = None) -> None:
        self.secret = secrets.token_hex(16)
        self.get_exit_reason: Callable[[], str | None] = lambda: None
        self._owner_pid = os.getpid()
        self._context = context or PrivateContext(1)
        self.thread_ids = self._context.thread_ids
        self._socket = self._context.open_router()
        self._is_closed = False  # the socket's own `closed` calls libzmq
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_BYTES)
        self._socket.setsockopt(zmq.RCVTIMEO, int(_POLL_SECONDS * 1000))
        self._socket.bind("tcp://127.0.0.1:*")
        self.port = int(self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
        self._peer = b""
        self._is_request_pending = False  # from before the first frame is sent until its reply is read
        self._barrier = b""  # replies are stale until the error that quotes this verb

    def handshake(self, timeout: float) -> dict[str, Any]:
        """Wait up to `timeout` seconds for the plugin's hello, and return it."""
        remaining = timeout
        while not self._peer:
            peer, message, remaining = self._receive_message(remaining, timeout)
            try:
                hello = json.loads(message)
                if hmac.compare_digest(hello["secret"], self.secret):
                    self._peer = peer
            except ValueError, KeyError, TypeError, RecursionError:
                continue
        if hello.get("protocol") != PROTOCOL:
            raise MsxError(
                f"the plugin uses protocol {hello.get('protocol')}, and this agent uses {PROTOCOL}. "
                "Run `msxrl install-plugin` again."
            )
        if "error" in hello:
            raise PluginError(hello["error"])
        return dict(hello)

    def require_open(self) -> None:
        """Raise unless this process can send. A forked child has the socket but not ZeroMQ's threads."""
        if os.getpid() != self._owner_pid:
            raise MsxError(
                f"this emulator belongs to process {self._owner_pid}, and was inherited through fork. "
                "Create the env in the process that uses it."
            )
        if self._is_closed:
            raise EmulatorLost("this emulator has been closed")

    def send(self, verb: bytes, payload: bytes = b"") -> None:
        self.require_open()
        if self._is_request_pending:
            self._send_barrier()
        self._is_request_pending = True
        self._socket.send(self._peer, _SNDMORE)
        self._socket.send(verb.ljust(_VERB_BYTES) + payload)

    def receive(self, timeout: float) -> memoryview:
        """Return the reply to the latest request. Replies to earlier requests are discarded."""
        remaining = timeout
        while True:
            peer, message, remaining = self._receive_message(remaining, timeout)
            if peer != self._peer:
                continue
            kind = message[:1]
            if kind in (_REPLY, _ERROR):
                if not self._barrier:
                    break
                if kind == _ERROR and self._barrier in message:
                    self._barrier = b""
                remaining = timeout
            elif kind == _HEARTBEAT:
                remaining = timeout
            elif kind == _SESSION_END:
                raise SessionClosed(message[1:].decode(errors="replace"))
        self._is_request_pending = False
        if kind == _ERROR:
            raise PluginError(message[1:].decode(errors="replace"))
        return memoryview(message)[1:]

    def close(self) -> None:
        """In a forked child, pyzmq releases nothing, so the parent's connection stays open."""
        self._is_closed = True
        self._socket.close()
        self._context.close_if_unused()

    def _send_barrier(self) -> None:
        """Resynchronise after an abandoned request, of which any number of frames may have been transferred.

        Replies cannot be counted: pyzmq can raise KeyboardInterrupt after a frame has been sent or received.
        The plugin answers in order and quotes an unknown verb in its error, so a random verb marks the end
        of the stale replies.
        """
        while self._socket.getsockopt(_RCVMORE):
            self._socket.recv()
        # This completes a half-sent message as an empty request. Otherwise the ROUTER discards it.
        self._socket.send(b"")
        self._barrier = secrets.token_hex(_VERB_BYTES // 2).encode()
        self._socket.send_multipart([self._peer, self._barrier])

    def _receive_message(self, remaining: float, timeout: float) -> tuple[bytes, bytes, float]:
        """Return the sender, the next single-frame message and the remaining seconds.

        One wait counts as at most _POLL_SECONDS, so that a suspended host does not cause a timeout.
        """
        while remaining > 0:
            start_time = time.monotonic()
            try:
                peer = self._socket.recv()
            except zmq.Again:
                if reason := self.get_exit_reason():
                    raise EmulatorLost(reason) from None
                remaining -= _POLL_SECONDS
                continue
            message = self._socket.recv()
            remaining -= min(time.monotonic() - start_time, _POLL_SECONDS)
            if not self._socket.getsockopt(_RCVMORE):
                return peer, message, remaining
            self._socket.recv_multipart()
        raise EmulatorLost(f"openMSX did not answer within {timeout:.0f} seconds")
