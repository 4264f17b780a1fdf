"""A cloned env state. A pickled state names this module, the class and its fields: all are stored format."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class EnvState:
    """The complete state of an env. It restores in any env with the same ROM, game file and machine."""

    machine: bytes  # openMSX's state, and the plugin's
    stack: NDArray[np.uint8] | None = None  # the observation
    rooms: bytes = b""  # the rooms recognised so far, for a game that has no room variable
