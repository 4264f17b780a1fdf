from types import SimpleNamespace

import pytest
import torch

from pyagent.errors import InputError, MsxError
from training.algorithms.optimizer import DivergenceError
from training.run.budget import Budget, Deadline
from training.run.checkpoints import Checkpoints
from training.run.events import EventCode
from training.trainer import MAX_ROLLBACKS, Callback, Trainer


class FakeSampler:
    def __init__(self):
        self.policies = []

    def assign_job(self, job):
        pass

    def publish_policy(self, model, update):
        self.policies.append(model)

    def gather_batch(self, should_stop):
        return SimpleNamespace(rollout=SimpleNamespace(steps=40))


class RecordingCallback(Callback):
    def __init__(self):
        self.calls = []

    def on_batch(self, batch, steps):
        self.calls.append(("batch", steps))

    def on_checkpoint(self, steps):
        self.calls.append(("checkpoint", steps))


def create_trainer(directory, saved_parts=(), events=None):
    budget = Budget(Deadline(), 100, lambda: trainer.steps - 1000, previous_steps=1000)
    log_event = (lambda code, _: events.append(code)) if events is not None else pytest.fail
    trainer = Trainer(FakeSampler(), budget, Checkpoints(directory), dict(saved_parts), log_event)
    return trainer


def test_batches_end_when_the_step_budget_is_spent_and_callbacks_see_each(tmp_path):
    trainer = create_trainer(tmp_path)
    trainer.callbacks.append(callback := RecordingCallback())
    trainer.save_new_steps()
    assert len(list(trainer.collect_batches(None, lambda: b"policy"))) == 3
    trainer.save_new_steps()
    trainer.save_new_steps()
    assert callback.calls == [("batch", 1040), ("batch", 1080), ("batch", 1120), ("checkpoint", 1120)]


def test_a_part_that_does_not_fit_the_checkpoint_is_refused_by_name(tmp_path):
    trainer = create_trainer(tmp_path, {"extra": torch.nn.Linear(2, 2).state_dict()})
    with pytest.raises(InputError, match="checkpoint's extra cannot be used"):
        trainer.register_part("extra", torch.nn.Linear(3, 3))


def test_the_parts_of_another_method_stay_in_the_checkpoint(tmp_path):
    create_trainer(tmp_path, {"other": {"value": 1}}).save_checkpoint()
    assert Checkpoints(tmp_path).load(pytest.fail) == {"other": {"value": 1}}


def test_divergence_rolls_back_to_the_checkpoint_and_stops_the_run_if_it_recurs(tmp_path):
    trainer, network = create_trainer(tmp_path, events=(events := [])), torch.nn.Linear(2, 2)

    def diverge():
        network.bias.data.fill_(torch.nan)
        raise DivergenceError("the loss is nan")

    trainer.register_part("network", network)
    trainer.save_checkpoint()
    for _ in range(MAX_ROLLBACKS):
        trainer.learn(diverge)
        assert network.bias.isfinite().all()
    assert events == [EventCode.ROLLBACK] * MAX_ROLLBACKS
    with pytest.raises(MsxError, match="keeps diverging: the loss is nan"):
        trainer.learn(diverge)
