import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest
import zmq

from pyagent.envs.config import EnvConfig
from pyagent.errors import MsxError
from tests.training.toy_envs import create_metadata
from training.models.actor_critic import PixelNetwork
from training.models.onnx_io import Exporter
from training.run.events import EventCode
from training.sampling import sampler as sampler_module
from training.sampling.messages import WorkerFailure, WorkerMessage, encode_message
from training.sampling.sampler import Job, Sampler
from training.sampling.worker_pool import LocalWorkerPool


@pytest.fixture
def events():
    return []


@pytest.fixture
def worker_pool():
    return LocalWorkerPool()


@pytest.fixture
def start_batches(worker_pool, events):
    """The function yields batches of one worker. The critic's bias is 100 times the policy's index."""
    with ExitStack() as stack:

        def start_batches(max_lag=1, **env_options):
            generator, network = np.random.default_rng(0), PixelNetwork(11)
            sampler = Sampler(worker_pool, 1, 1, max_lag, generator, lambda *event: events.append(event))
            stack.enter_context(closing(sampler)).assign_job(Job(EnvConfig(**env_options), 4))
            while True:
                sampler.publish_policy(Exporter(network).export(create_metadata(11)))
                yield sampler.gather_batch(lambda: False)
                network.critic.bias.data += 100

        yield start_batches


@pytest.mark.parametrize("max_lag", [0, 2])
def test_each_rollout_comes_from_the_policy_max_lag_updates_earlier(start_batches, max_lag):
    for update, batch in zip(range(6), start_batches(max_lag), strict=False):
        assert batch.lag == min(update, max_lag)
        assert batch.rollout.values.mean() == pytest.approx(100 * (update - batch.lag), abs=10)


def test_a_hung_worker_is_replaced_with_its_emulators_and_its_episode_is_counted(
    start_batches, events, monkeypatch, tmp_path
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batches = start_batches()
    for _ in range(12):  # until the slow start has left the recent waits
        next(batches)
    (worker,) = (each for each in psutil.Process().children() if "training.worker" in each.cmdline())
    process_tree = [worker, *worker.children()]
    for process in process_tree:
        process.suspend()
    monkeypatch.setattr(sampler_module, "_RESPONSE_TIMEOUT_SECONDS", 2)
    assert next(filter(None, (batch.lost_episode_count for batch in batches))) == 1
    assert events == [
        (EventCode.WORKER_REPLACED, "a worker was replaced, and its 1 episodes truncated: it hung")
    ]
    assert not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in process_tree)
    assert len(list(Path(tmp_path).glob("openmsx-rl-*"))) == 1


def test_a_worker_that_keeps_failing_stops_the_run_with_its_cause(start_batches, monkeypatch):
    monkeypatch.setattr(sampler_module, "MAX_FAILED_STARTS", 2)
    with pytest.raises(MsxError, match=r"failed 2 times in a row: .*gold"):
        next(start_batches(rewards={"gold": 1}))


def test_messages_from_an_untrusted_peer_are_ignored(start_batches, worker_pool, events):
    with zmq.Context() as context, context.socket(zmq.DEALER) as peer:
        peer.linger = 0
        peer.connect(worker_pool.address)
        failure = encode_message(WorkerMessage(WorkerFailure("forged")))
        for frames in ([failure], [b""], [b"\xc1", b"more"], [bytes(1 << 20)]):
            peer.send_multipart(frames)
        assert next(start_batches()).rollout.actions.shape == (4, 1)
    assert not events
