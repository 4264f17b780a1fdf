"""`msxrl`, with the faults that cannot be caused from outside. Each is triggered by a file.

python -m msxrl_benchmarks.soak.launcher TRIGGER_DIRECTORY train ...
"""

import errno
import math
import os
import signal
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pyagent.cli.main import main

NAN_LOSS_TRIGGER, FULL_DISK_TRIGGER = "nan-loss", "full-disk"


def run_with_faults(trigger_directory: Path, arguments: list[str]) -> int:
    from training.algorithms.optimizer import Optimizer

    original_compute, original_open = Optimizer.compute_gradients, Path.open

    def compute_gradients(optimizer: Optimizer, loss: Any, *args: Any, **kwargs: Any) -> Any:
        if (trigger_directory / NAN_LOSS_TRIGGER).exists():
            (trigger_directory / NAN_LOSS_TRIGGER).unlink()
            loss = loss * math.nan
        return original_compute(optimizer, loss, *args, **kwargs)

    def open_file(path: Path, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        file = original_open(path, mode, *args, **kwargs)
        if (
            "r" not in mode
            and (trigger_directory / FULL_DISK_TRIGGER).exists()
            and path.is_relative_to(trigger_directory.parent)
        ):
            with file:
                os.write(file.fileno(), b"{")  # a partial write
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return file

    with (
        patch.object(Optimizer, "compute_gradients", compute_gradients),
        patch.object(Path, "open", open_file),
    ):
        return main(arguments)


if __name__ == "__main__":
    # A shell's background job inherits an ignored SIGINT, and one under nohup an ignored SIGHUP.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    sys.exit(run_with_faults(Path(sys.argv[1]), sys.argv[2:]))
