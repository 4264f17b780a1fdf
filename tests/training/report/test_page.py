import csv
import html
import json
import os
import random
import re
import shutil
import subprocess

import pytest

import openmsx_plugin
from pyagent.cli.main import main
from pyagent.emulator.client import Emulator, Setup
from pyagent.movie import Movie
from pyagent.state.cells import Cell
from tests.training.report.conftest import open_event_log
from training.exploration.archive import Archive, ArchiveEntry
from training.exploration.graph import TransitionGraph
from training.exploration.storage import SearchCounters, save_archive
from training.exploration.strategy import StrategyState
from training.exploration.trajectories import TrajectoryNode
from training.report.media import render_media
from training.report.page import write_report
from training.report.run_data import RunData
from training.run.events import EventCode

MARKUP = '<img src="x" onerror="alert(1)"></td><script>alert(2)</script>'
# The report allows no script, so a page around it does the looking.
PROBE = """<iframe src="report.html" width="1200" height="9000"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.body.innerText,
    charts: all("img").map((each) => each.naturalWidth),
    clips: all("video").map((each) => each.videoWidth),
    rooms: all(".stage")[0] && [...all(".stage")[0].querySelectorAll(".room > image:first-child")]
      .map((each) => each.getBoundingClientRect()).map((box) => [box.x, box.y]),
    stuck: all(".stuck").length,
    scripts: all("script, [onerror]").length,
    outside: all("[src], [href]").map((each) => each.getAttribute("src") ?? each.getAttribute("href"))
      .filter((address) => !address.startsWith("data:")),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


def inspect_in_chromium(run, profile):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "this test needs Chromium on the PATH"
    (run / "probe.html").write_text(PROBE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-default-apps",
        "--no-proxy-server",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [program, *flags, (run / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


def test_chromium_shows_the_answer_maps_curves_and_clips_offline(run, tmp_path, capsys):
    open_event_log(run).write(EventCode.EMULATOR_REPLACED, MARKUP)
    assert main(["report", str(run), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"path": str(run / "report.html")}
    seen = inspect_in_chromium(run, tmp_path / "profile")
    order = ["The policy clears 1.00 stages", "The route clears 1 stage", "Stages", "Curves", "Rollbacks: 1"]
    assert sorted(order, key=seen["text"].index) == order
    assert MARKUP in seen["text"]
    assert "Left out" not in seen["text"]
    assert len(seen["charts"]) >= 6
    assert all(seen["charts"])
    assert seen["clips"] == [256, 256]
    (x, y), *_ = seen["rooms"]
    assert seen["rooms"] == [[x, y], [x + 258, y], [x + 516, y]]
    assert (seen["stuck"], seen["scripts"], seen["outside"], seen["overflow"]) == (2, 0, [], 0)


def test_without_a_setup_no_emulator_starts_and_half_written_files_are_survived(run, monkeypatch):
    monkeypatch.delattr(Emulator, "launch_many")
    with (run / "metrics.jsonl").open("a") as file:
        file.write('[]\n{"steps": 9, "seconds": 999, "losses/entropy": NaN}\n{"steps": 10, "sec')
    (run / "evaluation" / "scores.json").write_text('{"episodes": 1')
    (run / "route.movie").write_bytes(b"openmsx")
    page = write_report(run, None, 60).read_text("utf-8")
    assert "Estimate from the curriculum, not a fair evaluation" in page
    assert "metrics.jsonl has damaged lines, which are skipped: 1" in page
    assert "scores.json cannot be read" in page
    assert "route.movie cannot be read" in page
    assert "nothing was replayed" in page


def test_a_run_that_has_only_begun_has_a_report(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    assert "No policy has been measured" in write_report(tmp_path, Setup(), 60).read_text("utf-8")


def test_what_time_does_not_allow_is_named(run):
    media = render_media(RunData.load(run), Setup(), 0.001)
    assert not media.clips
    assert "part of the route, for lack of time" in media.omissions[0]
    assert "2 of 2 episodes, for lack of time" in media.omissions[1]


def test_a_movie_that_desyncs_is_left_out_and_the_rest_is_shown(run):
    (run / "evaluation" / "episode-0001.movie").unlink()
    movie = Movie.load(path := run / "evaluation" / "episode-0000.movie")
    movie.chunks[0] = movie.chunks[0].model_copy(update={"checksum": 0})
    movie.save(path)
    media = render_media(RunData.load(run), Setup(), 60)
    assert "episode-0000.movie: the replay differs" in media.omissions[0]
    assert [stage.stage for stage in media.maps] == [0, 1]


def test_a_game_with_no_game_file_has_its_rooms_detected_from_frames(run):
    shutil.rmtree(run / "evaluation")
    media = render_media(RunData.load(run), Setup(game="generic"), 60)
    assert not media.has_position
    assert len(media.maps[0].components) >= 3


def test_a_room_that_only_the_search_entered_is_mapped(run):
    shutil.rmtree(run / "evaluation")
    route = Movie.load(run / "route.movie")
    archive = Archive(random.Random(0))
    # The second entry claims a room that its inputs do not lead to.
    for room in (0, 7):
        entry = ArchiveEntry(Cell((1, 0, room, 0, 0)), TrajectoryNode(None, route.inputs), (0,))
        archive.add_entry(entry.cell.key, entry)
        archive.record_entrance(entry)
    strategy = StrategyState(stalled=(0, (0, 0)), deaths=0, fine=[])
    counters = SearchCounters(steps=0, title_steps=0, strategy=strategy)
    save_archive(run / "archive.bin", archive, TransitionGraph(), counters)
    del route.chunks[-2:]
    route.save(run / "route.movie")
    media = render_media(RunData.load(run), Setup(), 60)
    ((room,),) = media.maps[1].components
    assert (room.number, room.route) == (0, [])
    assert media.omissions[-1].startswith("1 rooms that only the search entered")


def test_a_game_with_many_starts_maps_one_level_in_its_scroll_box(run, tmp_path, monkeypatch):
    monkeypatch.setattr("training.report.media.select_clips", lambda *_: [])
    (run / "evaluation" / "episode-0001.movie").unlink()
    keep = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
    text = "start {state == 5} -script {wait 0 9}; derive left {x / 64}; scroll left doors 0 20 256 100"
    (tmp_path / "keep.tcl").write_text(keep + text)
    media = render_media(RunData.load(run), Setup(game=str(tmp_path / "keep.tcl")), 60)
    assert media.episodes == 0 and "The marks of 1 episodes" in media.omissions[-1]
    (room,) = media.maps[0].components[0]
    assert room.route and not room.visits
    assert room.height == 100 and 256 < room.width < 260


def test_a_missing_rom_omits_only_the_media(run, capsys):
    route = Movie.load(run / "route.movie")
    route.header = route.header.model_copy(update={"rom_sha1": "f" * 40})
    route.save(run / "route.movie")
    assert main(["report", str(run)]) == 0
    assert f"SHA-1 {'f' * 40}" in capsys.readouterr().err
    assert "The policy clears 1.00 stages" in (run / "report.html").read_text("utf-8")


def test_the_page_does_not_name_the_home_directory(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    open_event_log(run).write(EventCode.RUN_RESUMED, f"resuming {run}")
    page = write_report(run, None, 0).read_text("utf-8")
    assert str(tmp_path) not in page and "resuming ~/run" in page


def test_a_comparison_has_both_answers_and_shared_curves(run, tmp_path):
    other = shutil.copytree(run, tmp_path / "a&b $x$")
    shutil.rmtree(other / "evaluation")
    assert main(["report", str(run), str(other)]) == 0
    page = (run / "comparison.html").read_text("utf-8")
    assert "The policy clears 1.00 stages" in page
    assert "One life clears about" in page
    assert page.count("<h3>Steps a second</h3>") == 1
    assert "a&amp;b $x$</span>" in page


def test_the_csv_has_every_row_with_numbers_as_numbers_and_text_as_text(run, tmp_path, staged_rows):
    with (run / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"steps": 1, "seconds": 2, "phase": '=1+1,"x"', "@name": -0.5}) + "\n")
    out = tmp_path / "metrics.csv"
    assert main(["report", str(run), "--out", str(out)]) == 0
    *rows, last = csv.DictReader(out.read_text("utf-8").splitlines())
    assert [int(row["steps"]) for row in rows] == [row["steps"] for row in staged_rows]
    assert (last["phase"], last["'@name"], last["search/cells"]) == ('\'=1+1,"x"', "-0.5", "")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["nowhere"], "is not a run"),
        (["run", "--seconds", "nan"], "expected --seconds"),
        (["run", "--out", "run/run.json"], ".html or .csv"),
        (["run", "--out", "mine.csv"], "--overwrite"),
    ],
)
def test_a_mistake_is_rejected_by_name(run, monkeypatch, capsys, arguments, error):
    monkeypatch.chdir(run.parent)
    (run.parent / "mine.csv").write_text("mine")
    assert main(["report", *arguments]) == 1
    assert error in capsys.readouterr().err
