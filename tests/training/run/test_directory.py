from contextlib import closing

import pytest

from pyagent.errors import InputError
from training.run.directory import RunDirectory


def test_a_second_owner_of_a_run_is_refused(tmp_path):
    with closing(RunDirectory(tmp_path)), pytest.raises(InputError, match="another process"):
        RunDirectory(tmp_path)


@pytest.mark.parametrize(
    "name", ["policy.onnx", "latest.onnx", "settings.toml", "route.movie", "events.jsonl"]
)
def test_a_directory_that_is_not_a_run_is_left_as_it_was(tmp_path, name):
    (tmp_path / name).write_text("the user's")
    with pytest.raises(InputError, match=f"would overwrite its {name}"):
        RunDirectory(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["metrics.jsonl", "events.jsonl", "lock", "checkpoints", "tensorboard"])
def test_an_untrusted_run_cannot_redirect_writes_with_a_link(tmp_path, name):
    (tmp_path / "run.json").write_text('{"format": 1}')
    (tmp_path / name).symlink_to(tmp_path.parent / "elsewhere")
    with pytest.raises(InputError, match=f"{name} is a link"):
        RunDirectory(tmp_path)


def test_resuming_with_another_identity_names_the_difference(tmp_path):
    with closing(RunDirectory(tmp_path)) as directory:
        directory.write_identity({"machine": "A", "memory": 128})
        with pytest.raises(InputError, match="memory 128, not 64"):
            directory.check_identity({"machine": "A", "memory": 64})
