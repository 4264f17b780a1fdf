import json

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from training.run import json_lines, tensorboard_writer
from training.run.metrics import MetricsWriter


def write_rows(run, steps):
    metrics = MetricsWriter(run, steps[0] - 1, [])
    for step in steps:
        metrics.add({"x": step})
        metrics.write_row(step, step, "ppo")
    return metrics


def read_logged_steps(run):
    """The steps in metrics.jsonl, and in TensorBoard."""
    points = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("x")
    lines = (run / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["steps"] for line in lines], [point.step for point in points]


def test_any_reason_gets_its_share_of_the_episodes(tmp_path):
    metrics = MetricsWriter(tmp_path, 0, ["goal", "death"])
    for reason in ("death", "death", "setback"):
        metrics.add_episode({"episode/length": 5}, reason, 10)
    metrics.add_episode({}, "worker_lost", 10)
    metrics.write_row(10, 1, "distil")
    shares = {
        name[8:]: share for name, share in metrics.recent_rows[0].items() if name.startswith("reasons/")
    }
    assert shares == {"goal": 0, "death": 0.5, "setback": 0.25, "worker_lost": 0.25}
    assert metrics.recent_rows[0]["episode/length"] == 5


def test_resuming_drops_what_followed_the_checkpoint_and_a_truncated_line(tmp_path):
    write_rows(tmp_path, range(1, 6))
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"steps": ')
    assert len(write_rows(tmp_path, range(4, 8)).recent_rows) == 7
    assert read_logged_steps(tmp_path) == ([*range(1, 8)], [*range(1, 8)])


def test_logs_stay_within_their_limits_and_keep_the_latest_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_BYTES", 8000)
    monkeypatch.setattr(tensorboard_writer, "FILE_BYTES", 1000)
    monkeypatch.setattr(tensorboard_writer, "MAX_BYTES", 4000)
    write_rows(tmp_path, range(1, 500))
    assert (tmp_path / "metrics.jsonl").stat().st_size <= 8000
    assert sum(path.stat().st_size for path in (tmp_path / "tensorboard").iterdir()) <= 4000
    rows, points = read_logged_steps(tmp_path)
    assert rows[0] == 1
    assert rows[-40:] == points[-40:] == [*range(460, 500)]
