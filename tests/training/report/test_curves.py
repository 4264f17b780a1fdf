from training.report.curves import MAX_POINTS, build_charts, build_lines
from training.report.run_data import RunData


def test_a_long_run_is_averaged_down(run):
    run_data = RunData.load(run)
    run_data.rows = [{"steps": i, "seconds": 3 * i, "losses/entropy": i % 2} for i in range(100 * MAX_POINTS)]
    seconds, entropy = build_lines(run_data)["losses/entropy"]
    assert entropy.tolist() == [0.5] * MAX_POINTS
    assert seconds[0] == 148.5


def test_curriculum_episodes_have_charts_of_their_own(run):
    run_data = RunData.load(run)
    run_data.rows = [
        {"steps": 1, "seconds": 3, "phase": "distil", "episode/rooms": 1, "reasons/setback": 1},
        {"steps": 2, "seconds": 6, "phase": "polish", "episode/rooms": 9, "reasons/death": 1},
    ]
    assert build_lines(run_data)["episode/rooms"].tolist() == [[6], [9]]
    legends = {chart.title: list(chart.legend) for chart in build_charts([run_data])}
    assert (legends["Curriculum: end reasons"], legends["End reasons"]) == (["setback"], ["death"])


def test_rewards_that_never_pay_are_listed_instead_of_drawn(run, ppo_rows):
    run_data = RunData.load(run)
    run_data.rows = ppo_rows
    chart = next(each for each in build_charts([run_data]) if each.title == "Reward by component")
    assert "Always 0: boss_damage" in chart.note
    assert "key" in chart.legend
    assert "boss_damage" not in chart.legend
