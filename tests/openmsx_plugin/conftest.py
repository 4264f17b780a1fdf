import pytest

from tests.openmsx_plugin.scripted_ram import ScriptedRam


@pytest.fixture(scope="module")
def scripted_ram(tmp_path_factory):
    return ScriptedRam(tmp_path_factory.mktemp("scripted_ram"))
