import errno
import os
import zipfile

import pytest
import torch

from training.run.checkpoints import KEPT_COUNT, Checkpoints


@pytest.fixture
def checkpoints(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    for number in range(5):
        checkpoints.save({"weights": torch.full((1000,), float(number))})
    return checkpoints


def list_files(run):
    return sorted((run / "checkpoints").iterdir())


def test_the_newest_is_loaded_and_only_a_few_are_kept(checkpoints, tmp_path):
    assert checkpoints.load(pytest.fail)["weights"][0] == 4
    assert len(list_files(tmp_path)) == KEPT_COUNT


@pytest.mark.parametrize("damage", [lambda data: data[:2000], lambda data: data[:2000] + b"x" + data[2001:]])
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_is_reported(checkpoints, tmp_path, damage):
    newest = list_files(tmp_path)[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    messages = []
    assert checkpoints.load(messages.append)["weights"][0] == 3
    assert newest.name in messages[0]


def test_a_full_disk_leaves_the_last_checkpoint_whole(checkpoints, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = list_files(tmp_path)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        checkpoints.save({"weights": torch.zeros(1)})
    assert list_files(tmp_path) == before
    assert checkpoints.load(pytest.fail)["weights"][0] == 4


def test_a_checkpoint_runs_no_code(checkpoints, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    torch.save({"version": 1, "parts": {"weights": Payload()}}, list_files(tmp_path)[-1])
    assert checkpoints.load(lambda _: None)["weights"][0] == 3
    assert not (tmp_path / "executed").exists()


def test_a_checkpoint_that_unpacks_past_the_limit_is_not_unpacked(checkpoints, tmp_path, monkeypatch):
    monkeypatch.setattr("training.run.checkpoints.MAX_BYTES", 1 << 20)
    with zipfile.ZipFile(list_files(tmp_path)[-1], "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bomb", bytes(2 << 20))
    messages = []
    assert checkpoints.load(messages.append)["weights"][0] == 3
    assert "size" in messages[0]
