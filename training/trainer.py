"""The update loop, with its checkpoints and rollback. Everything else is a callback."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from pyagent.errors import InputError, MsxError
from training.algorithms.optimizer import DivergenceError
from training.run.budget import Budget
from training.run.checkpoints import Checkpoints
from training.run.context import SAVE_INTERVAL_SECONDS
from training.run.events import EventCode, LogEvent
from training.run.rows import Phase
from training.sampling.messages import Job
from training.sampling.sampler import Batch, Sampler

MAX_ROLLBACKS = 3  # to the same checkpoint


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> object: ...


class Callback:
    """Observes the loop. `steps` counts the whole run. `on_checkpoint` may be called from another thread."""

    def on_phase_start(self, phase: Phase, description: str, steps: int) -> None:
        pass

    def on_batch(self, batch: Batch, steps: int) -> None:
        """Before the update that learns from `batch`."""

    def on_metrics(self, metrics: Mapping[str, float]) -> None:
        pass

    def on_progress(self, steps: int) -> None:
        """After an update, or after a rollout of the search."""

    def on_checkpoint(self, steps: int) -> None:
        """Before the checkpoint at `steps` is written."""


class Trainer:
    def __init__(
        self,
        sampler: Sampler,
        budget: Budget,
        checkpoints: Checkpoints,
        saved_parts: Mapping[str, Any],
        log_event: LogEvent,
    ) -> None:
        """`saved_parts` are those of the checkpoint that the run resumes from."""
        self.steps = budget.previous_steps
        self.callbacks: list[Callback] = []
        self._sampler, self._budget, self._checkpoints, self._log_event = (
            sampler,
            budget,
            checkpoints,
            log_event,
        )
        self._saved_parts = dict(saved_parts)
        self._parts: dict[str, Stateful] = {}
        self._saved_steps, self._save_seconds = self.steps, budget.deadline.elapsed_seconds
        self._rollback_count = 0
        self._lock = threading.RLock()

    def register_part(self, name: str, part: Stateful) -> bool:
        """Adds `part` to every checkpoint, and restores it from the last one. Returns whether that had it."""
        self._parts[name] = part
        if name in self._saved_parts:
            self._restore_part(name)
        return name in self._saved_parts

    def start_phase(self, phase: Phase, description: str) -> None:
        self._log_event(EventCode[f"PHASE_{phase.name}"], description)
        with self._lock:
            for callback in self.callbacks:
                callback.on_phase_start(phase, description, self.steps)

    def collect_batches(
        self,
        job: Job,
        export_policy: Callable[[], bytes | None],
        build_update: Callable[[], Any] = lambda: None,
    ) -> Iterator[Batch]:
        """Yields batches until the budget is spent. `export_policy` returns None to keep the last policy."""
        self._sampler.assign_job(job)
        while self._budget.remaining:
            self._sampler.publish_policy(export_policy(), build_update())
            if (batch := self._sampler.gather_batch(self._budget.is_out_of_time)) is None:
                return
            with self._lock:
                self.steps += batch.rollout.steps
                for callback in self.callbacks:
                    callback.on_batch(batch, self.steps)
            yield batch
            self.count_steps(0)

    def learn(self, update: Callable[[], Mapping[str, float]]) -> None:
        """Records the metrics of `update` or, if it diverges, rolls back to the last checkpoint."""
        try:
            self.record_metrics(update())
        except DivergenceError as error:
            self._rollback_count += 1
            if self._rollback_count > MAX_ROLLBACKS:
                raise MsxError(f"learning keeps diverging: {error}. Try a lower learning rate.") from error
            self._log_event(EventCode.ROLLBACK, f"rolled back to the last checkpoint, since {error}")
            with self._lock:
                for name in self._parts:
                    self._restore_part(name)

    def record_metrics(self, metrics: Mapping[str, float]) -> None:
        with self._lock:
            for callback in self.callbacks:
                callback.on_metrics(metrics)

    def count_steps(self, step_count: int) -> None:
        """Counts steps that were made outside `collect_batches`, and saves a checkpoint if one is due."""
        with self._lock:
            self.steps += step_count
            for callback in self.callbacks:
                callback.on_progress(self.steps)
        if self._budget.deadline.elapsed_seconds - self._save_seconds >= SAVE_INTERVAL_SECONDS:
            self.save_checkpoint()

    def save_checkpoint(self) -> None:
        with self._lock:
            for callback in self.callbacks:
                callback.on_checkpoint(self.steps)
            # Copied, since an update may continue during a save from another thread. Parts of another
            # method stay in the checkpoint.
            self._saved_parts |= copy.deepcopy(
                {name: part.state_dict() for name, part in self._parts.items()}
            )
            self._checkpoints.save(self._saved_parts)
            self._saved_steps, self._save_seconds = self.steps, self._budget.deadline.elapsed_seconds
            self._rollback_count = 0

    def save_new_steps(self) -> None:
        """Saves a checkpoint unless the last one holds every step."""
        with self._lock:
            if self.steps != self._saved_steps:
                self.save_checkpoint()

    def _restore_part(self, name: str) -> None:
        try:
            # An optimizer keeps the tensors that it is given, and would change the saved ones.
            self._parts[name].load_state_dict(copy.deepcopy(self._saved_parts[name]))
        except (RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"the checkpoint's {name} cannot be used: {str(error)[:300]}") from error
