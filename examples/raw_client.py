"""Plays Keep at random with pyzmq alone, as docs/protocol.md describes. Run: python examples/raw_client.py"""

import hashlib
import json
import os
import random
import secrets
import struct
import subprocess
import tempfile
from pathlib import Path

import zmq

PLUGIN = Path(__file__).resolve().parents[1] / "openmsx_plugin"
ROM = PLUGIN / "games" / "keep.rom"


def play(socket: zmq.Socket[bytes], secret: str) -> None:
    peer, message = socket.recv_multipart()
    hello = json.loads(message)
    if not secrets.compare_digest(hello["secret"], secret) or hello["protocol"] != 1 or "error" in hello:
        raise SystemExit(hello.get("error", "this is not the plugin that was started"))
    game = hello["game"]
    record = struct.Struct(f"<BBHi{len(game['weights'])}f{len(game['columns'])}i")

    def call(verb: bytes, payload: bytes) -> bytes:
        socket.send_multipart([peer, verb.ljust(8) + payload])
        while (reply := socket.recv_multipart())[0] != peer:
            pass
        if reply[1][0]:
            raise SystemExit(reply[1][1:].decode())
        return reply[1][1:]

    call(b"settings", b"max_steps 200")
    call(b"reset", struct.pack("<QB", 1, True))
    rng = random.Random(1)
    steps, total, status = 0, 0.0, 0
    while not status:
        keys = bytes.fromhex(rng.choice(game["actions"])["keys"])
        response = call(b"step", keys + bytes((4, 255)))
        status, reason, _, _, *numbers = record.unpack_from(response, 8 + 4 * len(game["signals"]))
        steps += 1
        total += sum(numbers[: len(game["weights"])])
    values = dict(zip(game["columns"], numbers[len(game["weights"]) :], strict=True))
    print(json.dumps({"steps": steps, "return": total, "reason": game["reasons"][reason], "x": values["x"]}))


def main() -> None:
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.rcvtimeo, socket.linger = 30_000, 0
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        secret, directory = secrets.token_hex(16), tempfile.mkdtemp()
        environment = {
            "MSXRL_PORT": str(port),
            "MSXRL_SECRET": secret,
            "MSXRL_PLUGIN": str(PLUGIN / "tcl"),
            "MSXRL_FOLDER": directory,
            "MSXRL_GAMES": directory,
            "MSXRL_ROM": str(ROM),
            "MSXRL_SHA1": hashlib.sha1(ROM.read_bytes()).hexdigest(),
            "OPENMSX_HOME": directory,
            "SDL_VIDEODRIVER": "dummy",
        }
        command = [
            os.environ.get("MSXRL_OPENMSX", "openmsx"),
            "-script",
            str(PLUGIN / "tcl" / "headless.tcl"),
        ]
        emulator = subprocess.Popen(
            command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        play(socket, secret)
    # The connection has closed, so the emulator removes its directory and ends.
    emulator.wait(10)


if __name__ == "__main__":
    main()
