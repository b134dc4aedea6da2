"""A test campaign's own inputs and results: reference modes, their pairing, and set-ups."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from unbraid_core.limits import MOST_CHANNELS
from unbraid_core.types.read_options import Name
from unbraid_core.types.spec import Strict

MOST_SETUPS = 100
MOST_REFERENCE_MODES = 200

ByChannel = Annotated[
    dict[Name, Annotated[float, Field(ge=-1e100, le=1e100)]], Field(max_length=MOST_CHANNELS)
]


class ReferenceMode(Strict):
    """A mode of a finite-element model, or of another test."""

    frequency: Annotated[float, Field(ge=1e-12, le=1e15)] = Field(description="Hz.")
    shape: ByChannel = Field(description="A value for some or all channels, at any scale.")
    phases: ByChannel = Field({}, description="Radians, for a complex shape.")

    @model_validator(mode="after")
    def _has_a_shape(self) -> Self:
        if not self.shape:
            raise ValueError("shape is empty. Give a value for each channel.")
        if others := [name for name in self.phases if name not in self.shape]:
            raise ValueError(f"phases names {others[0]!r}, which is not in shape.")
        return self


class Pairing(BaseModel):
    """One reference mode, and the measured mode that it is. All null where there is none."""

    model_config = ConfigDict(allow_inf_nan=False)

    reference_frequency: float
    source: int | None = None
    mac: float | None = None
    frequency_shift: float | None = Field(None, description="Measured over reference, less 1.")
    macs: list[float | None] = Field(description="With each source; null for one with no shape.")


class Setup(BaseModel):
    """One set-up of a roving test. Its lists have a place for each source of the result."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    channels: list[str]
    samples: int
    frequencies: list[float | None] = Field(description="In this set-up alone.")
    reference_macs: list[float | None] = Field(
        description="Its shape against the merged one, at the channels that it shares."
    )
