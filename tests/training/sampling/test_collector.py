import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyagent.policy import PolicyOutput, sample_actions
from tests.training.toy_envs import NoiseEnvs, create_collector
from training.sampling.messages import RolloutResponse, WorkerMessage, decode_message, encode_message
from training.sampling.rollout import Rollout
from training.serialization import pack, unpack


class CountingPolicy:
    """Its state counts an episode's steps, and its value has that count in the last three digits."""

    def __init__(self):
        self.stacks = []

    def create_initial_state(self, batch):
        return np.zeros((batch, 2, 1), np.float32)

    def run(self, observations, previous_action, state):
        self.stacks.append(observations["pictures"])
        value = state[:, 0, 0] + 1000.0 * observations["pictures"][:, -1, 0, 0]
        return PolicyOutput(np.zeros((len(state), 3), np.float32), value, state + 1)


@pytest.fixture
def rollouts():
    rollout_collector = create_collector(NoiseEnvs(4))
    return [rollout_collector.collect_rollout(CountingPolicy(), 0, 25) for _ in range(3)]


def test_the_state_carries_across_rollouts_and_is_cleared_for_each_env_at_its_own_ends(rollouts):
    counts = np.concatenate([each.values for each in rollouts]) % 1000
    starts = np.concatenate([each.starts for each in rollouts])
    ends = np.concatenate([each.terminated | each.truncated for each in rollouts])
    assert starts[1:].any()
    np.testing.assert_array_equal(starts[1:], ends[:-1])
    np.testing.assert_array_equal(counts[1:], np.where(starts[1:], 0, counts[:-1] + 1))


def test_a_truncated_step_bootstraps_from_its_final_observation_and_its_own_state(rollouts):
    rollout = Rollout.concatenate(rollouts)
    assert rollout.truncated.any()
    assert rollout.terminated.any()
    not_terminated = ~rollout.terminated
    np.testing.assert_array_equal(
        rollout.next_values[not_terminated] % 1000, rollout.values[not_terminated] % 1000 + 1
    )
    assert not rollout.next_values[rollout.terminated].any()


def test_single_frames_stack_up_to_the_policys_observations():
    envs = NoiseEnvs(3)
    rollout_collector, observed_stacks = create_collector(envs), []
    rollout_collector.collect_rollout(CountingPolicy(), 0, 10)
    step = envs.step
    envs.step = lambda actions: (observed_stacks.append(envs.stacks.copy()), step(actions))[1]
    rollout = rollout_collector.collect_rollout(CountingPolicy(), 0, 40)
    stacked = rollout.observations["pictures"][rollout.compute_stack_indices(), np.arange(3)[:, None]]
    np.testing.assert_array_equal(stacked, observed_stacks)


def test_actions_are_sampled_by_their_probabilities():
    probabilities = np.array([0.1, 0.0, 0.6, 0.3])
    logits = np.tile(np.log(probabilities + 1e-30) + 50, (1000, 1)).astype(np.float32)
    actions, log_probs = sample_actions(logits, (np.arange(1000) + 0.5) / 1000)
    assert np.bincount(actions).tolist() == [100, 0, 600, 300]
    np.testing.assert_allclose(np.exp(log_probs), probabilities[actions], rtol=1e-4)


def test_a_rollout_is_unchanged_by_serialization(rollouts):
    data = encode_message(WorkerMessage(RolloutResponse(1, rollouts[0], None, [])))
    np.testing.assert_equal(vars(decode_message(WorkerMessage, data).body.rollout), vars(rollouts[0]))
    with pytest.raises(ValueError, match="job_id"):
        decode_message(RolloutResponse, data)


@pytest.mark.parametrize("dtype", ["O", "|O8", "V8", "i4,i4", 7])
def test_only_arrays_of_numbers_are_unpacked(dtype):
    with pytest.raises(ValueError, match="array of numbers"):
        unpack(pack({"ndarray": [dtype, [1], bytes(8)]}))


@given(st.data())
def test_a_damaged_message_is_read_or_refused_with_a_value_error(data):
    message = bytearray(pack({"a": np.arange(6).reshape(2, 3), "b": [1.5, "text", {2: None}]}))
    for index in data.draw(st.lists(st.integers(0, len(message) - 1), min_size=1, max_size=4)):
        message[index] = data.draw(st.integers(0, 255))
    try:
        decoded = unpack(bytes(message))
    except ValueError:
        return
    assert not isinstance(decoded, np.ndarray) or decoded.dtype.kind in "biuf"
