"""Removes local paths, which contain the user's name, from files that users share."""

import gzip
import re
import sys
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape

import openmsx_plugin
from pyagent.emulator.rom import Rom

# An XML text node that is an absolute POSIX, drive or UNC path. The group is its last component.
_ABSOLUTE_PATH = re.compile(rb">(?:[A-Za-z]:)?[/\\](?:[^<]*[/\\])?([^</\\]*)<")


def redact_home(text: str) -> str:
    """Replace the home directory with "~" wherever `text` has it as the start of a path."""
    home = Path.home()
    if home == home.parent:
        return text
    spellings = "|".join(
        re.escape(spelling) for spelling in (str(home), home.as_posix(), str(home.resolve()))
    )
    return re.sub(rf"(?<![\w/\\])(?:{spellings})(?![\w-])", "~", text)


def redact_openmsx_file(data: bytes, rom: Rom) -> bytes:
    """Return an openMSX state or replay without absolute paths, in which this user's openMSX finds `rom`."""
    xml = _ABSOLUTE_PATH.sub(rb">\1<", gzip.decompress(data))
    cartridge = rb"<filename>[^<]*</filename>(?=\s*<resolvedSha1>%b<)" % rom.sha1.encode()
    element = f"<filename>{escape(_publish_rom(rom))}</filename>".encode()
    return gzip.compress(re.sub(cartridge, lambda _: element, xml), mtime=0)


def _publish_rom(rom: Rom) -> str:
    """Return an anonymous file name for `rom`.

    openMSX looks for a missing cartridge by SHA-1 in share/software, and then by its file name, in which it
    expands "~" (to Documents on Windows). A cache that "~" cannot address needs a copy in share/software.
    """
    cached = rom.write_to_cache()
    if sys.platform != "win32" and cached and cached.is_relative_to(Path.home()):
        return f"~/{cached.relative_to(Path.home())}"
    with suppress(OSError):
        rom.write_copy(openmsx_plugin.get_user_share_directory() / "software" / "openmsx-rl")
    return f"{rom.sha1}.rom"
