import io
import json
import tracemalloc
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch

from pyagent.cli.main import main
from pyagent.emulator.client import Setup
from pyagent.emulator.protocol import pack_input
from pyagent.emulator.rom import open_rom
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import open_env_group
from pyagent.movie import Header, Movie, Result
from pyagent.movies.recorder import InputRecorder
from pyagent.policy import Policy, PolicyMetadata
from tests.training.toy_envs import export_policy
from training.cloning.demonstrations import (
    Demonstrations,
    DemonstrationSummary,
    infer_rom,
    load_demonstrations,
)
from training.cloning.episodes import (
    CHUNK_LENGTH,
    IDLE,
    LEAD_IN,
    NOT_PLAYING,
    OTHER_PLAYER,
    EpisodeBuilder,
    FrameStore,
)
from training.cloning.fitting import compute_action_weights, fit_policy, split_episodes
from training.cloning.sequence_loader import SequenceLoader
from training.cloning.settings import CloneSettings
from training.cloning.steps import DemonstrationStep
from training.models.actor_critic import PixelNetwork
from training.models.onnx_io import load_network

NOOP, RIGHT, LEFT = range(3)
UNMAPPED = 11  # in the full action space only
SCRIPT = [RIGHT] * 30 + [LEFT] * 10 + [RIGHT] * 100  # leaves the first room


@pytest.fixture(scope="module")
def env_group():
    env_group = open_env_group(EnvConfig(), 1)
    yield env_group
    env_group.env_cores[0].emulator.close()


@pytest.fixture(scope="module")
def emulator(env_group):
    return env_group.env_cores[0].emulator


def record_movie(env_group, *segments, store_frames=False):
    """Return a movie of (player, actions) segments, and the env's observation before each action."""
    (env_core,), chunks, observations = env_group.env_cores, list(env_group.boot_chunks), []
    env_core.send_reset(0, wait=False)
    env_core.receive()
    for player, actions in segments:
        recorder, start = InputRecorder(env_core.emulator, player), len(observations)
        for action in actions:
            observations.append(env_core.observation)
            env_core.send_step(action)
            delay = env_core.emulator.codec.decode_records(env_core.receive())["delay"][0]
            recorder.add(env_core.inputs[action], int(delay))
        recorder.flush_chunk()
        for chunk in recorder.chunks:
            frames = zlib.compress(np.array(observations[start : start + chunk.steps])[:, -1].tobytes())
            chunks.append(chunk.model_copy(update={"pictures": frames if store_frames else None}))
            start += chunk.steps
    movie = Movie(Header.from_emulator(env_core.emulator), chunks, Result(stages_cleared=0, finished=False))
    return movie, np.array(observations)


def save_movies(directory, *movies):
    paths = [directory / f"{index}.movie" for index in range(len(movies))]
    for path, movie in zip(paths, movies, strict=True):
        movie.save(path)
    return paths


def load_movies(directory, *movies):
    return load_demonstrations(save_movies(directory, *movies), Setup(), FrameStore(io.BytesIO()))


def build_demonstrations(emulator, episodes, frame_store=None):
    """Return the builder and the demonstrations of episodes of (frame, action) steps."""
    game, frame_store = emulator.game, frame_store or FrameStore(io.BytesIO())
    builder = EpisodeBuilder(game, 4, frame_store)
    inputs = [pack_input(bytes.fromhex(action.keys), 4, 0) for action in game.all_actions]
    for episode in episodes:
        steps = (DemonstrationStep("policy", inputs[action], frame, None) for frame, action in episode)
        builder.add_steps(steps, "policy")
    metadata = PolicyMetadata.from_emulator(emulator, 4, game.actions)
    return builder, Demonstrations(builder.episodes, frame_store, metadata, DemonstrationSummary())


def create_frame(grey_level=0, bright_band=None):
    frame = np.full((84, 84), grey_level, np.uint8)
    if bright_band is not None:
        frame[28 * bright_band : 28 * bright_band + 28] = 255
    return frame


def build_stacks(frames):
    return np.array([[frames[max(0, t - age)] for age in (3, 2, 1, 0)] for t in range(len(frames))])


def compute_policy_logits(policy, observations, actions):
    """Return the logits at each step of an episode, as in play."""
    state, history = policy.create_initial_state(1), []
    for stack, previous_action in zip(observations, [0, *actions[:-1]], strict=True):
        logits, _, state = policy.run({"pictures": stack[None]}, np.array([previous_action], np.int64), state)
        history.append(logits[0])
    return np.array(history)


def corrupt_checksums(movie):
    return replace(movie, chunks=[chunk.model_copy(update={"checksum": 0}) for chunk in movie.chunks])


@pytest.mark.parametrize("store_frames", [False, True])
def test_training_has_the_observations_of_a_playing_policy(env_group, tmp_path, store_frames):
    movie, observations = record_movie(env_group, ("policy", SCRIPT), store_frames=store_frames)
    data = load_movies(tmp_path, corrupt_checksums(movie) if store_frames else movie)
    (episode,), network = data.episodes, PixelNetwork(11)
    expected = compute_policy_logits(export_policy(network), observations, SCRIPT)
    with torch.no_grad():
        batches = list(SequenceLoader(data.episodes, data.frame_store, network).predict_in_order())
    logits, labels = (torch.cat(each) for each in zip(*batches, strict=True))
    assert labels.tolist() == np.array(SCRIPT)[episode.labelled].tolist()
    np.testing.assert_allclose(logits, expected[episode.labelled], atol=1e-6)
    assert bool(data.summary.warnings) == store_frames


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_lstm_state_flows_through_unlabelled_chunks(emulator, shuffled):
    torch.manual_seed(0)
    network, generator = PixelNetwork(11, hidden_size=16), np.random.default_rng(0)
    network.actor.weight.data *= 100
    network.lstm.bias_hh_l0.data[16:32] = 6  # the forget gate retains the state for several chunks
    network.lstm.bias_hh_l0.data[:16] = -4  # and the input gate keeps it from saturating
    frames = generator.integers(256, size=(5 * CHUNK_LENGTH, 84, 84), dtype=np.uint8)
    actions = np.full(len(frames), UNMAPPED)
    actions[CHUNK_LENGTH + 1], actions[4 * CHUNK_LENGTH + 1] = RIGHT, LEFT
    _, data = build_demonstrations(emulator, [zip(frames, actions, strict=True)])
    (episode,) = data.episodes
    expected = compute_policy_logits(export_policy(network), build_stacks(frames), episode.actions)
    loader = SequenceLoader(data.episodes, data.frame_store, network)
    if shuffled:
        list(loader.predict_shuffled(generator))  # stores the state after the first labelled chunk
    batches = loader.predict_shuffled(generator) if shuffled else loader.predict_in_order()
    logits, labels = (torch.cat(each).detach() for each in zip(*batches, strict=True))
    np.testing.assert_allclose(logits[labels.argsort()], expected[episode.labelled], atol=1e-4)


def test_every_step_is_labelled_or_counted_as_excluded(env_group, tmp_path):
    summary = load_movies(tmp_path, record_movie(env_group, ("policy", SCRIPT + [NOOP] * 50))[0]).summary
    assert summary.step_count == summary.labelled_count + sum(summary.excluded_counts.values())
    assert summary.excluded_counts.keys() == {LEAD_IN, NOT_PLAYING, IDLE}
    assert summary.excluded_counts[IDLE] == 20
    assert (summary.action_counts["NOOP"], summary.action_counts["LEFT"]) == (30, 10)
    assert summary.rooms_by_stage == {0: [0, 1]}


def test_only_the_demonstrators_steps_are_labelled(env_group, tmp_path):
    corrected, _ = record_movie(
        env_group, ("policy", [RIGHT] * 20), ("person", [LEFT] * 5), ("policy", [RIGHT] * 9)
    )
    routed, _ = record_movie(env_group, ("explorer", [RIGHT] * 20), ("policy", [LEFT] * 7))
    data = load_movies(tmp_path, corrected, routed)
    labelled_steps = [np.flatnonzero(episode.labelled).tolist() for episode in data.episodes]
    assert labelled_steps == [[*range(20, 25)], [*range(7)]]
    assert data.summary.excluded_counts[OTHER_PLAYER] == 29


def test_unmapped_keys_are_counted_and_not_labelled(emulator):
    steps = [(create_frame(), action) for action in (RIGHT, UNMAPPED, UNMAPPED)]
    builder, _ = build_demonstrations(emulator, [steps])
    assert builder.unmapped_counts == {emulator.game.all_actions[UNMAPPED].name: 2}
    assert builder.episodes[0].labelled.tolist() == [True, False, False]


def test_clone_reports_each_bad_movie_and_writes_a_loadable_policy(env_group, emulator, tmp_path, capsys):
    valid, second, third = (
        record_movie(env_group, ("policy", [action] * 9), store_frames=True)[0] for action in range(3)
    )
    foreign_header = valid.header.model_copy(update={"game": "castle", "rom_sha1": "f" * 40})
    movies = {
        "a-valid": valid,
        "copy": valid,
        "desync": corrupt_checksums(record_movie(env_group, ("policy", [RIGHT] * 3))[0]),
        "foreign": replace(second, header=foreign_header),
        "state": replace(third, header=Header.from_emulator(emulator, b"never loaded")),
        "truncated": replace(second, result=None),
    }
    for name, movie in movies.items():
        movie.save(tmp_path / f"{name}.movie")
    corrupt_bytes = (tmp_path / "truncated.movie").read_bytes().replace(b"policy", b"person")
    (tmp_path / "corrupt.movie").write_bytes(corrupt_bytes)
    assert main(["clone", str(tmp_path), "--out", str(tmp_path / "p.onnx"), "--epochs", "1", "--json"]) == 0
    stdout, stderr = capsys.readouterr()
    result = json.loads(stdout)
    assert " ".join(result) == (
        "movies episodes steps taught teachers rooms actions left_out unmapped refused warnings "
        "policy epoch validation_loss validation_accuracy"
    )
    messages = result["refused"] | {path: " ".join(texts) for path, texts in result["warnings"].items()}
    assert messages.pop(str(tmp_path / "corrupt.movie")) in stderr
    expected = {
        "copy": "same inputs",
        "desync": "none of its steps",
        "foreign": "castle",
        "state": "--trust-state",
        "truncated": "may be truncated",
    }
    for name, text in expected.items():
        assert text in messages.pop(str(tmp_path / f"{name}.movie")) and text in stderr
    assert not messages and result["taught"] == 27
    assert load_network(tmp_path / "p.onnx")[1].uses_full_action_space(emulator) is False


def test_the_rom_is_inferred_from_the_movies_hashes(emulator, tmp_path):
    (rom_path := tmp_path / "other.rom").write_bytes(b"AB\x10\x40".ljust(16384, b"\xc9"))
    seen_sha1 = open_rom(rom_path).sha1
    movies = [
        Movie(Header.from_emulator(emulator).model_copy(update={"rom_sha1": sha1}), [])
        for sha1 in [emulator.rom_sha1] + [seen_sha1] * 2 + ["f" * 40] * 3
    ]
    paths = [tmp_path / "missing.movie", *save_movies(tmp_path, *movies)]
    assert open_rom(infer_rom(paths, Setup()).rom).sha1 == seen_sha1
    explicit = Setup(rom=tmp_path / "explicit.rom")
    assert infer_rom(paths, explicit) == explicit


def test_clone_never_overwrites_a_movie(tmp_path, capsys):
    (path := tmp_path / "a.movie").write_text("original")
    assert main(["clone", str(path), "--out", str(path), "--overwrite"]) == 1
    assert "is an input" in capsys.readouterr().err and path.read_text() == "original"


@pytest.mark.parametrize(
    ("flag", "value"), [("epochs", "0"), ("balance", "nan"), ("memory", "5000"), ("frameskip", "251")]
)
def test_clone_names_an_option_that_is_out_of_range(capsys, flag, value):
    with pytest.raises(SystemExit, match="2"):
        main(["clone", "a.movie", f"--{flag}", value])
    assert flag in capsys.readouterr().err


def test_a_clone_learns_a_choice_that_needs_memory(emulator):
    def create_episode(cue):
        delay = [(create_frame(), NOOP)] * 4
        return [(create_frame(bright_band=cue), NOOP), *delay, (create_frame(bright_band=0), cue)]

    _, data = build_demonstrations(emulator, [create_episode(cue) for cue in (RIGHT, LEFT) * 2])
    epochs = list(fit_policy(data, CloneSettings(epochs=60, patience=60)))
    policy = Policy([epoch.policy for epoch in epochs if epoch.policy][-1])
    for cue in (RIGHT, LEFT):
        frames, actions = zip(*create_episode(cue), strict=True)
        assert compute_policy_logits(policy, build_stacks(frames), actions)[-1].argmax() == cue


def test_temperature_scales_the_logits_and_does_not_affect_training(emulator):
    frames = [create_frame(bright_band=band) for band in (0, 1)]
    _, data = build_demonstrations(emulator, [zip(frames, (RIGHT, LEFT), strict=True)])
    logits = []
    for temperature in (1, 0.5):
        *_, last_epoch = fit_policy(data, CloneSettings(epochs=2, temperature=temperature))
        logits.append(compute_policy_logits(Policy(last_epoch.policy), build_stacks(frames[:1]), [RIGHT]))
    np.testing.assert_allclose(logits[1], 2 * logits[0], rtol=1e-5)


def test_training_stops_when_validation_worsens_and_keeps_the_best_epoch(emulator):
    _, data = build_demonstrations(emulator, [[(create_frame(99), action)] * 4 for action in (RIGHT, LEFT)])
    epochs = list(fit_policy(data, CloneSettings(patience=2)))
    assert [bool(epoch.policy) for epoch in epochs] == [True, False, False]


@pytest.mark.parametrize(("count", "validation_count"), [(1, 0), (2, 1), (20, 3)])
def test_validation_takes_whole_episodes_and_never_the_longest(emulator, count, validation_count):
    lengths = [*range(1, count + 1)]
    _, data = build_demonstrations(emulator, [[(create_frame(), RIGHT)] * length for length in lengths])
    for seed in range(10):
        training, validation = (
            [len(episode.actions) for episode in subset]
            for subset in split_episodes(data.episodes, np.random.default_rng(seed))
        )
        assert len(validation) == validation_count and count in training
        assert sorted(training + validation) == lengths


def test_rare_actions_have_more_weight_up_to_a_limit():
    assert compute_action_weights([400, 100, 25, 1, 0], 0.5).tolist() == [1, 2, 4, 10, 10]


def test_frames_do_not_stay_in_memory(emulator, tmp_path):
    step_count = 20_000
    steps = ((create_frame(step % 256), RIGHT) for step in range(step_count))
    with (tmp_path / "frames").open("w+b") as file:
        tracemalloc.start()
        _, data = build_demonstrations(emulator, [steps], FrameStore(file))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert data.frame_store.read_frames(data.episodes[0].chunks[-1])[-1, 0, 0] == (step_count - 1) % 256
    assert peak_bytes < step_count * 84 * 84 / 30
