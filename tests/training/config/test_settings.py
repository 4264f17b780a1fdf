import math

import pytest

from pyagent.cli.main import main
from pyagent.cli.train import resolve_settings
from pyagent.errors import InputError
from training.config.base import Section
from training.config.settings import Settings


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "my séttings.toml"
    path.write_text("seed = 5\nenvs = 4\n[ppo]\nepochs = 7\ngamma = 0.9\n[rewards]\nkey = 1\ndoor = 2\n")
    return path


def test_the_command_line_overrides_the_file_which_overrides_the_defaults(config):
    # The seed is given at its default, and must win all the same.
    arguments = ["--seed", "0", "--config", str(config), "--ppo.epochs", "3", "--rewards", "key", "9"]
    settings, _ = resolve_settings(arguments)
    assert (settings.seed, settings.envs, settings.max_seconds) == (0, 4, 1200)
    assert (settings.ppo.epochs, settings.ppo.gamma, settings.ppo.clip) == (3, 0.9, 0.2)
    assert settings.rewards == {"key": 9, "door": 2}


def test_a_resumed_run_keeps_its_settings_but_not_its_budget(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 1}')
    (tmp_path / "settings.toml").write_text(Settings(minutes=3, steps=9, encoder="nature", seed=4).to_toml())
    settings, _ = resolve_settings(["--run", str(tmp_path), "--seed", "6"])
    assert (settings.max_seconds, settings.steps, settings.encoder, settings.seed) == (
        1200,
        None,
        "nature",
        6,
    )


def test_a_run_without_a_game_file_resumes_without_one(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 1, "game": "generic"}')
    (tmp_path / "settings.toml").write_text(Settings().to_toml())
    assert resolve_settings(["--run", str(tmp_path)])[0].game == "generic"


def test_a_file_saved_on_windows_reads_the_same(config):
    clean = Settings().merge_toml_file(config)
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert Settings().merge_toml_file(config) == clean


def test_paths_in_a_file_are_relative_to_it(config):
    config.write_text('rom = "roms/a.rom"')
    assert Settings().merge_toml_file(config).rom == config.parent / "roms" / "a.rom"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed = 1", "sed: Extra inputs"),
        ("[ppo]\ngamma = 2", r"ppo\.gamma"),
        ("seed = ", "line 1|end of document"),
    ],
)
def test_a_mistake_in_the_file_is_named(config, text, message):
    config.write_text(text)
    with pytest.raises(InputError, match=message):
        Settings().merge_toml_file(config)


def list_fields(model_type, prefix=""):
    for name, field in model_type.model_fields.items():
        if isinstance(field.default, Section):
            yield from list_fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def test_every_field_is_documented_and_survives_the_stored_settings(tmp_path):
    assert [name for name, field in list_fields(Settings) if not field.description] == []
    (tmp_path / "settings.toml").write_text(Settings().to_toml())
    assert Settings().merge_toml_file(tmp_path / "settings.toml") == Settings()


def test_a_partial_override_keeps_the_other_defaults_of_a_nested_section(config):
    config.write_text("[curriculum.attempts]\nshort_steps = 5")
    settings, _ = resolve_settings(
        ["--config", str(config), "--curriculum.attempts.stall-steps", "3", "--steps", "100"]
    )
    assert settings.curriculum.attempts == Settings().curriculum.attempts.model_copy(
        update={"short_steps": 5, "stall_steps": 3}
    )
    assert settings.max_seconds == math.inf


@pytest.mark.parametrize("command", ["train", "explore"])
def test_help_shows_the_basic_options_and_help_all_the_hyperparameters(command, capsys):
    texts = []
    for flag in ("--help", "--help-all"):
        with pytest.raises(SystemExit, match="0"):
            main([command, flag])
        texts.append(capsys.readouterr().out)
    assert ["--steps" in text for text in texts] == [True, True]
    assert ["--search." in text for text in texts] == [False, True]
    assert ["--json" in text for text in texts] == [True, True]
