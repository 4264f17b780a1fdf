"""A run's TensorBoard files, of which the newest are kept."""

import io
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

FILE_BYTES = 16 << 20
MAX_BYTES = 256 << 20
_PREFIX = "events.out.tfevents."


class TensorBoardWriter:
    """Writes in the caller's thread, unlike SummaryWriter, so that a full disk is the caller's error."""

    def __init__(self, directory: Path, steps: int) -> None:
        """TensorBoard discards the points after `steps`."""
        self._directory = directory
        self._buffer = io.BytesIO()
        self._start_file()
        self._write_event(Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START)))
        self.flush()

    def add(self, metrics: Mapping[str, float], steps: int) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._write_event(Event(step=steps, summary=Summary(value=values)))

    def flush(self) -> None:
        self._directory.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            file.write(self._buffer.getvalue())
            is_full = file.tell() >= FILE_BYTES
        self._buffer = io.BytesIO()
        if is_full:
            self._start_file()

    def _start_file(self) -> None:
        remaining_bytes = MAX_BYTES - FILE_BYTES
        for path in sorted(self._directory.glob(f"{_PREFIX}*"), reverse=True):
            if (remaining_bytes := remaining_bytes - path.stat().st_size) < 0:
                path.unlink()
        self._path = self._directory / f"{_PREFIX}{time.time():.6f}"
        self._write_event(Event(file_version="brain.Event:2"))

    def _write_event(self, event: Event) -> None:
        event.wall_time = time.time()
        RecordWriter(self._buffer).write(event.SerializeToString())
