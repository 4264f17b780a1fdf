"""The plugin's ZMTP, inside openMSX's own Tcl, against bytes that the test writes."""

import os
import re
import socket
import subprocess
import threading

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from openmsx_plugin import TCL_DIRECTORY
from pyagent.emulator.process import find_openmsx

TIMEOUT_SECONDS = 30  # seconds
GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"NULL".ljust(52, b"\0")
MORE, LONG, COMMAND = 1, 2, 4
LIMIT = 16 << 20

# For each port that it is given: connects, echoes messages, and prints the error that ends that.
ECHO = """
set save_settings_on_exit off
set renderer none
source [file join $::env(PLUGIN) zmtp.tcl]
proc ::rl::raise_user_error {message} {error $message}
set lines [open /dev/stdin]
set answers [open /dev/fd/$::env(ANSWERS) w]
while {[gets $lines line] > 0} {
    lassign $line port blocking milliseconds first
    ::rl::zmtp::set_timeout $milliseconds
    catch {
        set channel [::rl::zmtp::connect $port $blocking]
        if {$first ne ""} {::rl::zmtp::send_message $channel $first}
        while 1 {::rl::zmtp::send_message $channel [::rl::zmtp::receive_message $channel]}
    } message
    catch {close $channel}
    puts $answers $message
    flush $answers
}
exit
"""


class EchoPeer:
    def __init__(self, process, answers):
        self._process, self._answers = process, answers

    def connect(self, port, blocking=True, seconds=TIMEOUT_SECONDS, first=""):
        self._process.stdin.write(f"{port} {int(blocking)} {int(seconds * 1000)} {first}\n")
        self._process.stdin.flush()

    def read_error(self):
        watchdog = threading.Timer(TIMEOUT_SECONDS, self._process.kill)
        watchdog.start()
        try:
            return self._answers.readline().strip()
        finally:
            watchdog.cancel()

    def accept(self, **options):
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(TIMEOUT_SECONDS)
            self.connect(server.getsockname()[1], **options)
            peer = server.accept()[0]
        peer.settimeout(TIMEOUT_SECONDS)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with peer.makefile("rb") as stream:
            assert stream.read(94) == GREETING + frame(b"\5READY\x0bSocket-Type\0\0\0\6DEALER", COMMAND)
        return peer


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("zmtp")
    (directory / "echo.tcl").write_text(ECHO)
    reading, writing = os.pipe()
    variables = {
        "PLUGIN": TCL_DIRECTORY,
        "ANSWERS": writing,
        "OPENMSX_HOME": directory,
        "SDL_VIDEODRIVER": "dummy",
    }
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [find_openmsx(), "-script", directory / "echo.tcl"]
    with (
        subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, text=True, pass_fds=[writing]
        ) as process,
        os.fdopen(reading) as answers,
    ):
        os.close(writing)
        yield EchoPeer(process, answers)
        process.kill()


def frame(body, flags=0):
    if flags & LONG or len(body) > 255:
        return bytes((flags | LONG,)) + len(body).to_bytes(8) + body
    return bytes((flags, len(body))) + body


def rest(peer):
    peer.shutdown(socket.SHUT_WR)
    with peer.makefile("rb") as stream:
        return stream.read()


bodies = st.binary(max_size=20) | st.binary(min_size=250, max_size=260)
# What is sent, and the echo that it should get.
messages = st.one_of(
    st.builds(lambda body, flags: (frame(body, flags), frame(body)), bodies, st.sampled_from([0, LONG])),
    st.builds(lambda body: (frame(body, COMMAND), b""), bodies.filter(lambda body: b"PING" not in body)),
    st.builds(
        lambda context: (frame(b"\4PING\0\x10" + context, COMMAND), frame(b"\4PONG" + context, COMMAND)),
        st.binary(max_size=16),
    ),
    st.builds(
        lambda parts: (b"".join(frame(part, MORE) for part in parts[1:]) + frame(parts[0]), b""),
        st.lists(bodies, min_size=2, max_size=4),
    ),
)


@given(st.lists(messages, max_size=6), st.integers(1, 400), st.booleans())
def test_only_whole_single_frames_get_through_however_the_bytes_are_split(echo, pairs, piece, blocking):
    stream = GREETING + b"".join(sent for sent, _ in pairs)
    with echo.accept(blocking=blocking) as peer:
        for at in range(0, len(stream), piece):
            peer.sendall(stream[at : at + piece])
        echoed = rest(peer)
    assert echo.read_error() == "the agent closed the connection"
    assert echoed == b"".join(expected for _, expected in pairs)


@given(bodies, st.data(), st.booleans())
def test_a_frame_that_is_cut_short_is_never_delivered(echo, body, data, blocking):
    whole = frame(body)
    with echo.accept(blocking=blocking) as peer:
        peer.sendall(GREETING + whole[: data.draw(st.integers(0, len(whole) - 1))])
        echoed = rest(peer)
    assert (echoed, echo.read_error()) == (b"", "the agent closed the connection")


@given(st.integers(LIMIT + 1, 2**64 - 1))
def test_an_oversized_frame_closes_the_connection_before_it_is_read(echo, size):
    with echo.accept() as peer:
        peer.sendall(GREETING + bytes((LONG,)) + size.to_bytes(8))
        assert echo.read_error() == f"a message of {size} bytes exceeds the limit of {LIMIT}"


@given(st.binary(min_size=64, max_size=64))
def test_a_peer_that_is_not_zeromq_is_refused(echo, greeting):
    with echo.accept() as peer:
        peer.sendall(greeting)
        assert "is not a ZeroMQ peer" in echo.read_error()


@pytest.mark.parametrize("sent", [b"", GREETING, GREETING + frame(b"whole")[:4]])
def test_a_silent_peer_is_disconnected_at_the_deadline(echo, sent):
    with echo.accept(blocking=False, seconds=0.3) as peer:
        peer.sendall(sent)
        assert echo.read_error() == "the agent timed out"


@pytest.mark.parametrize("blocking", [True, False])
def test_libzmq_gets_back_what_it_sent_at_every_size(echo, blocking):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.rcvtimeo, router.linger = TIMEOUT_SECONDS * 1000, 0
        echo.connect(router.bind_to_random_port("tcp://127.0.0.1"), blocking, first="hello")
        peer, _ = router.recv_multipart()
        for size in (0, 1, 255, 256, 65_536, 3_000_000):
            message = (bytes(range(256)) * (size // 256 + 1))[:size]
            router.send_multipart([peer, message])
            assert router.recv_multipart() == [peer, message]
    assert echo.read_error() == "the agent closed the connection"


def test_a_client_with_heartbeats_stays_connected_while_idle(echo):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.rcvtimeo, router.linger = TIMEOUT_SECONDS * 1000, 0
        router.heartbeat_ivl, router.heartbeat_timeout = 50, 1000
        with router.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            echo.connect(router.bind_to_random_port("tcp://127.0.0.1"), first="hello")
            peer, _ = router.recv_multipart()
            disconnected = monitor.poll(1500)
            router.disable_monitor()
        assert not disconnected
        router.send_multipart([peer, b"request"])
        assert router.recv_multipart() == [peer, b"request"]
    assert re.search("closed the connection|reset by peer|broken pipe", echo.read_error())
