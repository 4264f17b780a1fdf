import shutil

import pytest

from cartridge.build import CARTRIDGES, main


@pytest.fixture
def keep_copy(tmp_path):
    return shutil.copytree(CARTRIDGES["keep"].source, tmp_path / "keep")


@pytest.mark.parametrize("name", CARTRIDGES)
def test_the_sources_build_to_the_committed_rom(name):
    assert CARTRIDGES[name].build_rom() == CARTRIDGES[name].rom.read_bytes()


def test_a_changed_copy_builds_to_another_path_and_leaves_the_bundled_rom_unchanged(keep_copy, tmp_path):
    bundled_rom = CARTRIDGES["keep"].rom.read_bytes()
    stage_path = keep_copy / "stages" / "0.txt"
    stage_path.write_text(stage_path.read_text().replace("THE GARDEN", "THE MEADOW"))
    main(["keep", "--source", str(keep_copy), "--output", str(tmp_path / "new.rom")])
    assert (
        (tmp_path / "new.rom").read_bytes()
        == bundled_rom.replace(b"THE GARDEN", b"THE MEADOW")
        != bundled_rom
    )
    assert CARTRIDGES["keep"].rom.read_bytes() == bundled_rom


def test_a_copy_is_never_built_over_the_bundled_rom(keep_copy, capsys):
    with pytest.raises(SystemExit):
        main(["keep", "--source", str(keep_copy)])
    assert "--source needs --output" in capsys.readouterr().err


def test_an_unknown_theme_is_an_error_that_lists_the_known_ones(keep_copy, tmp_path):
    stage_path = keep_copy / "stages" / "0.txt"
    stage_path.write_text(stage_path.read_text().replace("hedge", "marble"))
    with pytest.raises(SystemExit, match=r"unknown theme 'marble'.*brick"):
        main(["keep", "--source", str(keep_copy), "--output", str(tmp_path / "new.rom")])
    assert not (tmp_path / "new.rom").exists()


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="sdcc is not on the PATH"):
        main(["catch", "--output", str(tmp_path / "new.rom")])


def test_a_first_stage_is_never_built_over_the_bundled_rom(capsys):
    with pytest.raises(SystemExit):
        main(["crypt", "--first-stage", "2"])
    assert "--first-stage needs --output" in capsys.readouterr().err


def test_a_first_stage_outside_the_range_is_an_error(tmp_path):
    with pytest.raises(SystemExit, match="--first-stage 5 is outside the range 0 to 4"):
        main(["crypt", "--first-stage", "5", "--output", str(tmp_path / "new.rom")])
