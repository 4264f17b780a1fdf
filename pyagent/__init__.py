"""The agent: drives openMSX, makes observations and runs ONNX policies. Importing it registers the envs."""

import os
import re

import gymnasium

import openmsx_plugin

# On import, ONNX Runtime would start its telemetry and leave a file in the temporary directory.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def get_env_id(game_name: str) -> str:
    """Return the Gymnasium id of a game file: "MSX/VampireKiller-v0" for "vampire_killer"."""
    words = re.findall(r"[^\W_]+", game_name)
    return f"MSX/{''.join(word.capitalize() for word in words) or '_'}-v0"


def _register_envs() -> None:
    """Only file names are read. Of two names with the same id, the first is registered."""
    for name in openmsx_plugin.list_game_files():
        if (env_id := get_env_id(name)) not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point="pyagent.envs.single:MsxEnv",
                vector_entry_point="pyagent.envs.vector:MsxVectorEnv",
                # With no expected game, the ROM's hash selects the game file.
                kwargs={"expected_game": None if name == "generic" else name},
            )


_register_envs()
