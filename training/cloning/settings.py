"""The hyperparameters of `msxrl clone`. Each field is a command-line flag."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from pyagent.policy import MAX_MEMORY
from training.config.base import Fraction, Positive


@dataclass(frozen=True, kw_only=True)
class CloneSettings:
    epochs: Annotated[int, Field(ge=1)] = 50
    """Maximum number of passes over the data."""
    patience: Annotated[int, Field(ge=1)] = 5
    """Stop after this many epochs without a lower validation loss."""
    minutes: Positive | None = None
    """Time limit of training. Reading the movies is not counted."""
    learning_rate: Annotated[float, Field(gt=0, lt=1)] = 5e-4
    """Adam's learning rate."""
    balance: Fraction = 0.5
    """Class weighting: at 0 every step has equal weight, at 1 every action has."""
    temperature: Annotated[float, Field(ge=0.01, le=1)] = 0.5
    """Softmax temperature of the policy. At 1 it varies as the demonstrations do; below 1, less."""
    encoder: Literal["small", "nature", "patch"] = "small"
    """The CNN, as for `msxrl train`."""
    memory: Annotated[int, Field(ge=0, le=MAX_MEMORY)] = 128
    """Hidden size of the LSTM; 0 omits it."""
    seed: Annotated[int, Field(ge=0, le=2**63)] = 0
    """Seeds the initial weights, the validation split and the batch order."""
