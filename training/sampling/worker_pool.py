"""The transport between the sampler and its workers, and its implementation for local processes."""

import os
import secrets
import subprocess
import sys
import tempfile
from typing import Protocol

import zmq

from pyagent.emulator.process import NEW_PROCESS_GROUP
from pyagent.system import kill_descendants
from training.sampling.messages import WorkerConfig, encode_message

MAX_MESSAGE_BYTES = 1 << 30
_MAX_QUEUED_MESSAGES = 16  # from each peer, which may be untrusted


class WorkerHandle(Protocol):
    def send_request(self, request: bytes) -> None: ...

    def get_exit_reason(self) -> str | None:
        """Return why the worker has exited, or None while it runs."""

    def stop_worker(self) -> None: ...


class WorkerPool(Protocol):
    def start_worker(self, env_count: int, seed: int) -> WorkerHandle:
        """Start a worker, which sends a `Heartbeat` and then handles its requests in order."""

    def receive_message(self, timeout: float) -> tuple[WorkerHandle | None, bytes | memoryview] | None:
        """Return the next message within `timeout` seconds. Its sender may be unknown (None) or stopped."""

    def close(self) -> None:
        """Stop every worker."""


class _LocalWorkerHandle:
    def __init__(self, socket: zmq.Socket[bytes], config: WorkerConfig) -> None:
        self._socket = socket
        self.secret = config.secret.encode()
        self.is_stopped = False
        # Holds the emulators' home directories, which a killed worker cannot remove.
        self._directory = tempfile.TemporaryDirectory(prefix="openmsx-rl-", ignore_cleanup_errors=True)
        self._process = subprocess.Popen(
            # -P keeps a `training` package in the user's working directory off sys.path.
            [sys.executable, "-P", "-m", "training.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env={**os.environ, "TMPDIR": self._directory.name},
            **NEW_PROCESS_GROUP,
        )
        assert self._process.stdin
        self._process.stdin.write(encode_message(config).hex().encode() + b"\n")
        self._process.stdin.flush()

    def send_request(self, request: bytes) -> None:
        self._socket.send_multipart([self.secret, request], copy=False)

    def get_exit_reason(self) -> str | None:
        exit_code = self._process.poll()
        return None if exit_code is None else f"it ended with exit code {exit_code}"

    def stop_worker(self) -> None:
        if not self.is_stopped:
            self.is_stopped = True
            if self._process.poll() is None:
                kill_descendants(self._process.pid)
            self._process.kill()
            self._process.communicate()
            self._directory.cleanup()


class LocalWorkerPool:
    """Child processes on a loopback socket. Each one's routing id is a secret."""

    def __init__(self) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_MESSAGE_BYTES)
        self._socket.setsockopt(zmq.RCVHWM, _MAX_QUEUED_MESSAGES)
        self._socket.bind("tcp://127.0.0.1:*")
        self.address: str = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._handles: list[_LocalWorkerHandle] = []

    def start_worker(self, env_count: int, seed: int) -> WorkerHandle:
        config = WorkerConfig(self.address, secrets.token_hex(16), env_count, seed)
        handle = _LocalWorkerHandle(self._socket, config)
        self._handles = [each for each in self._handles if not each.is_stopped] + [handle]
        return handle

    def receive_message(self, timeout: float) -> tuple[WorkerHandle | None, memoryview] | None:
        if not self._socket.poll(round(timeout * 1000)):
            return None
        routing_id, *frames = self._socket.recv_multipart(copy=False)
        senders = (each for each in self._handles if secrets.compare_digest(each.secret, routing_id.bytes))
        return next(senders, None), frames[0].buffer

    def close(self) -> None:
        for handle in self._handles:
            handle.stop_worker()
        self._socket.close()
