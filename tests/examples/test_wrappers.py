import runpy
import sys
from pathlib import Path

from moviepy import VideoFileClip

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_reward_wrapper_rewards_only_a_new_maximum(capsys):
    runpy.run_path(str(EXAMPLES / "reward_wrapper.py"), run_name="__main__")
    first_pass, return_pass, second_pass = (
        float(line.split()[1]) for line in capsys.readouterr().out.splitlines()
    )
    assert 0.9 < first_pass <= 1 and return_pass < 0.05 and second_pass == 0


def test_the_standard_wrappers_play_an_episode_and_record_a_video(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["standard_wrappers.py", str(tmp_path / "videos")])
    runpy.run_path(str(EXAMPLES / "standard_wrappers.py"), run_name="__main__")
    assert capsys.readouterr().out.startswith("100 steps of (4, 64, 64)")
    (video,) = (tmp_path / "videos").glob("*.mp4")
    with VideoFileClip(video) as clip:
        assert (clip.size, clip.fps, clip.n_frames >= 100) == ([256, 212], 15, True)
        assert clip.get_frame(1).std() > 10
