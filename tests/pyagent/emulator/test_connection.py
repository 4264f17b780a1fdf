import json
import socket
import threading
from contextlib import closing

import pytest
import zmq

from pyagent.emulator import connection as connections
from pyagent.emulator.connection import PROTOCOL, Connection, SessionClosed
from pyagent.errors import EmulatorLost, MsxError, PluginError

TIMEOUT = 30  # seconds


@pytest.fixture
def connection(monkeypatch):
    monkeypatch.setattr(connections, "MAX_BYTES", 1 << 16)
    with closing(Connection()) as connection:
        yield connection


@pytest.fixture
def connect_peer(connection):
    peers = []

    def connect_peer():
        peers.append(peer := zmq.Context.instance().socket(zmq.DEALER))
        peer.linger, peer.rcvtimeo = 0, TIMEOUT * 1000
        peer.connect(f"tcp://127.0.0.1:{connection.port}")
        return peer

    yield connect_peer
    for peer in peers:
        peer.close()


def encode_hello(secret, **fields):
    return json.dumps({"protocol": PROTOCOL, "secret": secret, **fields}).encode()


@pytest.fixture
def plugin(connection, connect_peer):
    (peer := connect_peer()).send(encode_hello(connection.secret))
    connection.handshake(TIMEOUT)
    return peer


def test_a_peer_without_the_secret_is_ignored(connection, connect_peer):
    untrusted_peer = connect_peer()
    for message in (
        b"",
        b"\xff",
        b"[]",
        b"{}",
        b"[" * 50_000,
        encode_hello("guess"),
        encode_hello(None),
        encode_hello("\xe9"),
    ):
        untrusted_peer.send(message)
    untrusted_peer.send_multipart([encode_hello(connection.secret), b"a second frame"])
    with pytest.raises(EmulatorLost, match="did not answer"):
        connection.handshake(0.5)
    connect_peer().send(encode_hello(connection.secret, name="ours"))
    assert connection.handshake(TIMEOUT)["name"] == "ours"
    connection.send(b"status")
    assert not untrusted_peer.poll(100)


def test_an_untrusted_peer_can_neither_answer_nor_end_the_session(connection, connect_peer, plugin):
    connection.send(b"status")
    untrusted_peer = connect_peer()
    for message in (b"\0forged", b"\1forged", b"\3{}", encode_hello(connection.secret)):
        untrusted_peer.send(message)
    with pytest.raises(EmulatorLost, match="did not answer"):
        connection.receive(0.3)
    assert plugin.recv() == b"status  "
    plugin.send(b"\0real")
    assert connection.receive(TIMEOUT) == b"real"


def test_malformed_and_oversized_messages_are_dropped(connection, connect_peer, plugin):
    with socket.create_connection(("127.0.0.1", connection.port)) as raw:
        raw.sendall(b"GET / HTTP/1.0\r\n\r\n" * 10)
    connection.send(b"status")
    plugin.send(b"")
    plugin.send(b"\x09unknown kind")
    plugin.send_multipart([b"\0two", b"frames"])
    plugin.send(b"\0real")
    assert connection.receive(TIMEOUT) == b"real"
    connection.send(b"status")
    plugin.send(bytes(connections.MAX_BYTES + 1))
    with pytest.raises(EmulatorLost, match="did not answer"):
        connection.receive(0.3)


@pytest.mark.parametrize("from_plugin", [False, True], ids=["untrusted peer", "plugin"])
def test_only_the_plugins_heartbeats_extend_the_timeout(connection, connect_peer, plugin, from_plugin):
    sender, done = plugin if from_plugin else connect_peer(), threading.Event()

    def send_heartbeats():
        for _ in range(100):
            sender.send(b"\2")
            if done.wait(0.02):
                return
        plugin.send(b"\0late")

    connection.send(b"status")
    (thread := threading.Thread(target=send_heartbeats)).start()
    try:
        if from_plugin:
            assert connection.receive(1) == b"late"
        else:
            with pytest.raises(EmulatorLost):
                connection.receive(0.3)
    finally:
        done.set()
        thread.join()


def test_the_reply_to_an_interrupted_request_is_discarded(connection, plugin):
    connection.send(b"first")
    connection.send(b"second")
    first, barrier, second = plugin.recv(), plugin.recv(), plugin.recv()
    assert (first, second) == (b"first   ", b"second  ")
    plugin.send(b"\1stale")
    plugin.send(b'\1unknown verb "%s"' % barrier)
    plugin.send(b"\0fresh")
    assert connection.receive(TIMEOUT) == b"fresh"


@pytest.mark.parametrize(("message", "error"), [(b"\1why", PluginError), (b"\3why", SessionClosed)])
def test_an_error_or_a_session_end_is_raised_with_its_text(connection, plugin, message, error):
    connection.send(b"status")
    plugin.send(message)
    with pytest.raises(error, match=r"^why$"):
        connection.receive(TIMEOUT)


def test_another_protocol_is_refused_by_number(connection, connect_peer):
    connect_peer().send(encode_hello(connection.secret, protocol=99))
    with pytest.raises(MsxError, match="protocol 99"):
        connection.handshake(TIMEOUT)
