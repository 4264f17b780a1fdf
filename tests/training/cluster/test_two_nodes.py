"""`--ray` as a user runs it, on two nodes of one CPU each."""

import json
import socket
from contextlib import closing

import pytest

from pyagent.cli.main import main
from pyagent.emulator.process import find_openmsx
from pyagent.policy import Policy
from tests.training.cluster.loopback import LoopbackCluster, wait_until

_FAKE_VERSION_SCRIPT = """
rename openmsx_info original_info
proc openmsx_info {args} {expr {$args eq "version" ? "openMSX 0.1" : [original_info {*}$args]}}
"""


@pytest.fixture(scope="module")
def cluster():
    with closing(LoopbackCluster()) as loopback:
        yield loopback


@pytest.fixture
def second_node(cluster):
    node = cluster.add_node()
    yield node
    node.kill()


@pytest.fixture
def start_msxrl(cluster):
    started = []

    def start(*arguments):
        started.append(cluster.start_msxrl(*arguments))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def read_if_exists(path):
    return path.read_text() if path.exists() else ""


def wait_while_running(process, condition):
    wait_until(lambda: process.poll() is not None or condition())
    assert process.poll() is None, process.communicate()[1]


def stop_process(process):
    process.terminate()
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return json.loads(output)


def test_the_search_survives_a_node_failure_and_its_route_is_verified(
    cluster, second_node, start_msxrl, tmp_path
):
    events = tmp_path / "events.jsonl"
    process = start_msxrl("explore", "--run", tmp_path)
    wait_while_running(process, lambda: read_if_exists(events) and second_node.list_emulators())
    second_node.kill()
    wait_while_running(process, lambda: "Ray lost it on node" in read_if_exists(events))
    wait_while_running(
        process,
        lambda: len(cluster.head.list_emulators()) == 3 and "reached stage 1" in read_if_exists(events),
    )
    result = stop_process(process)
    assert result["stages_cleared"] >= 1
    assert main(["verify", result["movie"]]) == 0
    wait_until(lambda: not cluster.head.list_emulators())


def test_training_spreads_over_the_cpus_and_survives_a_node_failure(
    cluster, second_node, start_msxrl, tmp_path
):
    metrics, events = tmp_path / "metrics.jsonl", tmp_path / "events.jsonl"
    process = start_msxrl("train", "--run", tmp_path, "--envs", 4)
    wait_while_running(process, lambda: '"teach"' in read_if_exists(metrics))
    # On each node a worker with two emulators, and three exploration workers in all.
    assert sorted(len(node.list_emulators()) for node in (cluster.head, second_node)) == [3, 4]
    connections = [
        connection for emulator in second_node.list_emulators() for connection in emulator.net_connections()
    ]
    assert {end.ip for connection in connections for end in (connection.laddr, connection.raddr)} == {
        "127.0.0.1"
    }
    second_node.kill()
    wait_while_running(process, lambda: "a worker was replaced" in read_if_exists(events))
    row_count = read_if_exists(metrics).count("\n")
    wait_while_running(process, lambda: read_if_exists(metrics).count("\n") > row_count + 1)
    result = stop_process(process)
    assert "its 2 episodes truncated: Ray lost it on node" in read_if_exists(events)
    assert Policy.load(tmp_path / "policy.onnx").metadata.game == "keep"
    assert result["steps"] > json.loads(read_if_exists(metrics).splitlines()[row_count])["steps"]
    wait_until(lambda: not cluster.head.list_emulators())
    assert not list(cluster.head.home.glob("openmsx-rl-*"))


def test_a_node_with_another_openmsx_is_refused_by_name(second_node, start_msxrl, tmp_path):
    (second_node.home / "version.tcl").write_text(_FAKE_VERSION_SCRIPT)
    program = second_node.home / "openmsx"
    program.write_text(f'#!/bin/sh\nexec "{find_openmsx()}" -script "$HOME/version.tcl" "$@"\n')
    program.chmod(0o755)
    process = start_msxrl("explore", "--run", tmp_path / "run")
    _, errors = process.communicate(timeout=240)
    assert process.returncode == 1
    assert errors.count("is refused") == 1
    assert f"Ray node {socket.gethostname()} (" in errors
    assert "it has openMSX 0.1, and this machine has openMSX " in errors
    assert not (tmp_path / "run").exists()
