"""The request's fields that say what to do with a record, once it has been read."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from unbraid_core.types.campaign import MOST_REFERENCE_MODES, ReferenceMode
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.spec import Spec, Strict

Keep = Literal["all", "summary"]
Seconds = Annotated[float, Field(gt=0, le=1e9, strict=True)]
ReferenceModes = Annotated[
    list[ReferenceMode], Field(min_length=1, max_length=MOST_REFERENCE_MODES, fail_fast=True)
]


class RunOptions(Strict):
    model: Spec = Field(default_factory=Spec, description="Which model to fit.")
    keep: Keep = Field("all", description="summary neither computes nor stores the arrays.")
    every: Seconds | None = Field(
        None, description="Seconds. Cut the record into windows and fit each. No arrays are kept."
    )
    setups: bool = Field(
        False,
        description="Each file is one set-up of a roving test, and channels that share a name "
        "are the references. No arrays are kept.",
    )
    geometry: Geometry | None = Field(None, description="Where the sensors are, to draw shapes.")
    reference_modes: ReferenceModes | None = Field(
        None, description="Modes of a model or of another test, to pair with those found."
    )

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        if self.setups and self.every is not None:
            raise ValueError("setups gives one result and every gives many. Leave one out.")
        return self

    @property
    def with_arrays(self) -> bool:
        return self.keep == "all" and self.every is None and not self.setups
