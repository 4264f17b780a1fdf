"""The options that `train` and `explore` share: a resumed run's settings, then --config, then the flags."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro
from pydantic import create_model

from pyagent.cli.arguments import parse_arguments
from training.config.base import Section
from training.config.settings import ExploreSettings, Settings
from training.run.directory import IDENTITY_FILE, SETTINGS_FILE, read_identity

# These belong to one invocation. Also, a run from elsewhere must not choose a program or a cluster.
_NOT_INHERITED = ("minutes", "steps", "init", "transfer", "openmsx", "ray")
_ADVANCED = ("terminal_on_life_loss", "encoder", "memory", "envs", "max_lag")


class CommandOptions(ExploreSettings):
    config: Path | None = None
    """A TOML file of these settings."""
    as_json: Annotated[bool, tyro.conf.arg(name="json")] = False
    """Print the result as one JSON object, and nothing else on standard output."""


def resolve_options[Options: CommandOptions](
    options_type: type[Options], command: str, arguments: Sequence[str]
) -> Options:
    if "--help-all" in arguments:
        parse_arguments(options_type, command, ["--help"])
    if {"-h", "--help"} & set(arguments):
        parse_arguments(_select_basic_options(options_type), command, ["--help"])
    options = parse_arguments(options_type, command, arguments)
    base = Settings()
    run = options.run or (base.merge_toml_file(options.config).run if options.config else None)
    if run and all((run.expanduser() / name).exists() for name in (IDENTITY_FILE, SETTINGS_FILE)):
        base = base.merge_toml_file(run / SETTINGS_FILE).model_copy(update=dict.fromkeys(_NOT_INHERITED))
        # A game file for the run's ROM may have been installed since.
        if not base.game and read_identity(run.expanduser()).get("game") == "generic":
            base = base.model_copy(update={"game": "generic"})
    elif not options.config:
        return options
    if options.config:
        base = base.merge_toml_file(options.config)
    # tyro would turn a dict that has entries into one option for each.
    defaults = {
        name: value for name, value in base if name in options_type.model_fields and name != "rewards"
    }
    options = parse_arguments(options_type, command, arguments, options_type(**defaults))
    if isinstance(options, Settings):
        return options.model_copy(update={"rewards": base.rewards | options.rewards})
    return options


def _select_basic_options(options_type: type[CommandOptions]) -> type[Section]:
    fields: dict[str, Any] = {
        name: (field.rebuild_annotation(), field)
        for name, field in options_type.model_fields.items()
        if name not in _ADVANCED and not isinstance(field.default, Section)
    }
    description = f"{options_type.__doc__} --help-all also lists every hyperparameter."
    return create_model("BasicOptions", __base__=Section, __doc__=description, **fields)
