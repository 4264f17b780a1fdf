import gzip
import hashlib
import io
import shutil
import tracemalloc
import zipfile

import pytest

import openmsx_plugin
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.emulator.rom import MAX_BYTES, find_rom, open_rom
from pyagent.errors import InputError

KEEP = openmsx_plugin.KEEP_ROM.read_bytes()
DISK = b"\xeb\xfe\x90".ljust(0x4000, b"\0") + b"AB".ljust(0x4000, b"\0")


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def build_zip(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def set_encrypted_flag(archive):
    flags = archive.index(b"PK\x01\x02") + 8
    return archive[:flags] + b"\x01" + archive[flags + 1 :]


ACCEPTED = {
    "Château (1986) [a].MX2": KEEP,
    "no suffix": KEEP,
    "game.ZIP": build_zip({"ABOUT.txt": "ABout", "__MACOSX/._x.rom": KEEP, "roms/x.rom": KEEP}),
    "game.rom.gz": gzip.compress(KEEP),
    "manual.zip": build_zip({"manual.pdf": bytes(MAX_BYTES + 1), "x.rom": KEEP}),
    "no suffix.zip": build_zip({"manual.pdf": bytes(MAX_BYTES + 1024), "ABOUT": "AB" * 999, "x": KEEP}),
}
REFUSED = {
    "game.DSK": (DISK, "is a disk image. Only cartridge images"),
    "game.cas": (b"\x1f\xa6\xde\xba", "is a tape. Only cartridge images"),
    "disk.zip": (build_zip({"readme": "x", "game.dsk": DISK}), "is a disk image. Only cartridge images"),
    "empty.rom": (b"", "is not an MSX cartridge"),
    "page.rom": (b"<html>", "is not an MSX cartridge"),
    "two.zip": (build_zip({"a.rom": KEEP, "b.rom": KEEP}), r"several cartridges \(a.rom, b.rom\)"),
    "cut.zip": (build_zip({"a.rom": KEEP})[:999], "cannot be read"),
    "locked.zip": (set_encrypted_flag(build_zip({"a.rom": KEEP})), "with a password"),
    "bomb.zip": (build_zip({"a.rom": bytes(MAX_BYTES + 1)}), "more than the limit"),
    "bomb.rom.gz": (gzip.compress(bytes(1 << 20)) * 1000, "more than the limit"),
    "bzip2.zip": (build_zip({"a.rom": KEEP}, zipfile.ZIP_BZIP2), "compression method"),
    "cut.rom.gz": (gzip.compress(KEEP)[:999], "cannot be read"),
    "disk.dsk.gz": (gzip.compress(DISK), "is a disk image"),
    "header.rom": (b"AB", "has 2 bytes, and expected at least 1024"),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_the_image_is_loaded_from_any_container_without_unpacking_other_files(tmp_path, name):
    (tmp_path / name).write_bytes(ACCEPTED[name])
    tracemalloc.start()
    try:
        assert open_rom(tmp_path / name).image == KEEP
        assert tracemalloc.get_traced_memory()[1] < MAX_BYTES // 4
    finally:
        tracemalloc.stop()


def test_a_game_is_identified_by_the_hash_of_its_unpacked_image(tmp_path):
    (tmp_path / "game.gz").write_bytes(gzip.compress(KEEP))
    with Emulator.launch(Setup(rom=tmp_path / "game.gz")) as emulator:
        assert (emulator.game.name, emulator.rom_sha1) == ("keep", hashlib.sha1(KEEP).hexdigest())


def test_an_unknown_cartridge_gets_the_generic_rules(tmp_path):
    (tmp_path / "keep.rom").write_bytes(KEEP[:-1] + b"?")
    with Emulator.launch(Setup(rom=tmp_path / "keep.rom")) as emulator:
        assert emulator.game.name == "generic"


@pytest.mark.parametrize("name", REFUSED)
def test_anything_but_one_cartridge_is_refused_by_name(tmp_path, name):
    content, message = REFUSED[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        open_rom(tmp_path / name)


def test_a_rom_is_found_by_its_hash_once_it_has_been_opened(tmp_path):
    image = KEEP[:-1] + b"?"
    sha1 = hashlib.sha1(image).hexdigest()
    assert find_rom(hashlib.sha1(KEEP).hexdigest()) == openmsx_plugin.KEEP_ROM
    assert find_rom(sha1) is None and find_rom("../keep") is None
    (tmp_path / "game.zip").write_bytes(build_zip({"game.rom": image}))
    open_rom(tmp_path / "game.zip")
    cached_path = find_rom(sha1.upper())
    assert cached_path.read_bytes() == image
    cached_path.write_bytes(b"corrupt")
    assert find_rom(sha1) is None


def test_states_restore_after_the_cache_is_cleared_and_when_it_cannot_be_created(cache_directory):
    with Emulator.launch(Setup()) as emulator:
        emulator.start()
        state, expected = emulator.clone(), emulator.get_status()
        shutil.rmtree(cache_directory)
        emulator.step(pack_input(NO_KEYS, 30))
        emulator.reset(0, wait=False)
        assert emulator.get_status() == expected
        emulator.power_on()
        assert emulator.get_status().frames == 0
    shutil.rmtree(cache_directory)
    cache_directory.write_text("not a directory")
    # Each state embeds a ROM path that no longer exists: first the cache's, then a closed emulator's.
    for _ in range(2):
        with Emulator.launch(Setup()) as emulator:
            emulator.restore(state)
            assert emulator.get_status() == expected
            emulator.start()
            state, expected = emulator.clone(), emulator.get_status()
