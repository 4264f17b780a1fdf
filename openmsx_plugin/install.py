"""Adds the `rl` command to the user's openMSX, as two small scripts that point at this package."""

from collections.abc import Sequence
from pathlib import Path

from openmsx_plugin import TCL_DIRECTORY, get_user_share_directory

_HEADER = "# Written by `msxrl install-plugin`, and removed by `msxrl uninstall-plugin`.\n"
# openMSX runs the first at start-up. It leaves the second, with its underscore, until `rl` is used.
_STARTUP_SCRIPT, _LAZY_SCRIPT = "openmsx_rl.tcl", "_openmsx_rl.tcl"


def install(agent: Sequence[str]) -> list[Path]:
    """`agent` is the command that runs `msxrl`. Returns the files written."""
    directory = get_user_share_directory() / "scripts"
    program = " ".join(map(_quote_tcl_word, agent))
    scripts = {
        directory / _LAZY_SCRIPT: f"{_build_source_command()}set ::rl::agent::program [list {program}]\n",
        directory / _STARTUP_SCRIPT: f"register_lazy {_LAZY_SCRIPT} rl\n",
    }
    for path in scripts:
        if path.exists() and not _has_header(path):
            raise FileExistsError(f"{path} was not written by openmsx-rl. Move it away, and try again.")
    directory.mkdir(parents=True, exist_ok=True)
    for path, text in scripts.items():
        path.write_text(_HEADER + text, encoding="utf-8")
    return list(scripts)


def uninstall() -> list[Path]:
    """Returns the files removed. The user's game files stay."""
    paths = [get_user_share_directory() / "scripts" / name for name in (_STARTUP_SCRIPT, _LAZY_SCRIPT)]
    installed = [path for path in paths if path.is_file() and _has_header(path)]
    for path in installed:
        path.unlink()
    return installed


def is_installed() -> bool:
    """Whether openMSX would load this copy of the plugin, and not one that has moved or gone."""
    start, use = (get_user_share_directory() / "scripts" / name for name in (_STARTUP_SCRIPT, _LAZY_SCRIPT))
    return start.is_file() and use.is_file() and _build_source_command() in _read_script(use)


def _build_source_command() -> str:
    return f"source {_quote_tcl_word(str(TCL_DIRECTORY / 'console' / 'rl.tcl'))}\n"


def _has_header(path: Path) -> bool:
    return _read_script(path).startswith(_HEADER)


def _read_script(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _quote_tcl_word(text: str) -> str:
    """One Tcl word that stands for `text`, whatever it holds. Tcl 8 has no escape beyond 16 bits."""
    return "".join(
        char
        if (char.isascii() and char.isalnum()) or char in "/._-:" or ord(char) > 0xFFFF
        else f"\\u{ord(char):04x}"
        for char in text
    )
