import json

import pytest

from pyagent.bundled import get_model_path
from pyagent.cli.main import main

POLICY = str(get_model_path("keep-goals.onnx"))


def test_the_bundled_policy_reaches_its_goals_and_not_those_that_it_was_not_given(capsys):
    assert main(["eval", POLICY, "--goals", "--stage", "1", "--episodes", "12", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["episodes"] == sum(scores["reasons"].values()) == 12
    assert min(scores["success_rate"], scores["assisted"]["success_rate"]) >= 0.75
    assert scores["wrong_goal"]["success_rate"] <= 0.5
    assert [each["stage"] for each in scores["stages"]] == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([str(get_model_path("keep.onnx"))], "takes no instructions"),
        ([POLICY, "--stage", "5"], "has learnt goals in stages 0, 1, 2"),
        ([POLICY, "--forget"], "cannot be combined"),
    ],
)
def test_what_cannot_be_scored_is_named(arguments, message, capsys):
    assert main(["eval", *arguments, "--goals"]) == 1
    assert message in capsys.readouterr().err
