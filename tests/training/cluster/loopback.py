"""Ray nodes that reach nothing but 127.0.0.1, each with a home and a cache of its own."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from msxrl_benchmarks.soak.target import is_running

from pyagent.emulator.process import find_openmsx

# `ray start --address` refuses to run when Ray is held to loopback, so this script starts the node.
_JOIN_SCRIPT = """
import sys, threading
from ray._private.node import Node
from ray._private.parameter import RayParams
Node(RayParams(
    gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, num_gpus=0, resources={"TPU": 0},
    object_store_memory=100 << 20, min_worker_port=0, max_worker_port=0, node_manager_port=0,
    dashboard_agent_listen_port=0, include_log_monitor=False,
), head=False)
print("Ray runtime started", flush=True)
threading.Event().wait()
"""

# Shutdown timeouts are raised, so that a stopped run prints its result even on a busy machine.
_MSXRL_SCRIPT = (
    "import training.run.signals as s; s._SAVE_TIMEOUT = s._EXIT_TIMEOUT = 600; import pyagent.__main__"
)


def wait_until(condition, timeout=240):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class LoopbackNode:
    def __init__(self, command, environment):
        self.home = Path(environment["HOME"])
        log = self.home / "log.txt"
        with log.open("w") as file:
            self._process = psutil.Popen(command, env=environment, cwd=self.home, stdout=file, stderr=file)
        try:
            wait_until(lambda: "Ray runtime started" in log.read_text() or self._process.poll() is not None)
            assert self._process.poll() is None, log.read_text()
        except BaseException:
            self.kill()
            raise

    def list_emulators(self):
        emulators = []
        for each in self._process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if each.name() == "openmsx" and is_running(each):
                    emulators.append(each)
        return emulators

    def kill(self):
        """Kill the whole process tree, with no cleanup."""
        if self._process.poll() is None:
            for each in [self._process, *self._process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            self._process.wait()


class LoopbackCluster:
    def __init__(self):
        # Short, since the paths of Ray's Unix sockets have to be.
        self.directory = Path(tempfile.mkdtemp(prefix="ray"))
        self._token = secrets.token_hex(32)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        options = (
            f"--head --block --node-ip-address 127.0.0.1 --port {port} --num-cpus 1 --num-gpus 0 "
            '--resources {"TPU":0} --include-dashboard false --disable-usage-stats '
            f"--object-store-memory {100 << 20} --min-worker-port 0 --max-worker-port 0 "
            "--dashboard-agent-listen-port 0"
        )
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", *options.split()]
        self.head = LoopbackNode([*start, "--temp-dir", str(self.directory)], self.create_environment())

    def create_environment(self):
        """Return the environment of a new host."""
        home = Path(tempfile.mkdtemp(dir=self.directory))
        # Without this file Ray asks the clouds' metadata servers where it is, even with usage stats off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (program := home / "openmsx").write_text(f'#!/bin/sh\nexec "{find_openmsx()}" "$@"\n')
        program.chmod(0o755)
        return os.environ | {
            "HOME": str(home),
            "TMPDIR": str(home),
            "XDG_CACHE_HOME": str(home / "cache"),
            "MSXRL_OPENMSX": str(program),
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self._token,
            "RAY_TMPDIR": str(self.directory),
            "RAY_USAGE_STATS_ENABLED": "0",
            # On any system, this makes Ray take 127.0.0.1 as its address and not probe for a public one.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_worker_niceness": "0",
        }

    def add_node(self):
        return LoopbackNode([sys.executable, "-c", _JOIN_SCRIPT, self.address], self.create_environment())

    def start_msxrl(self, *arguments):
        command = [
            sys.executable,
            "-c",
            _MSXRL_SCRIPT,
            *map(str, arguments),
            "--ray",
            self.address,
            "--json",
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.create_environment(), text=True, **pipes)

    def close(self):
        self.head.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
