"""The model spec: the one source of the API's schema and the command line's options."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.types.catalogue import COMMON_OPTIONS, METHODS

Prior = Literal["auto", "squared-exponential", "matern", "oscillator", "gaussian-mixture"]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Hertz = Annotated[float, Field(ge=0)]

COMBINATIONS = (
    "These work: half-avae or half-vae with any prior, decoder and posterior; gp-avae with a "
    "kernel prior and posterior shared-variance; band with a kernel prior, decoder linear and "
    "posterior full; enhancement with a kernel prior. The kernel priors are auto, "
    "squared-exponential, matern and oscillator."
)


class Strict(BaseModel):
    """Refuses an unknown field, and lists the right ones."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(
                    f"{str(name)[:40]!r} is not a field. Use {', '.join(cls.model_fields)}."
                )
        return given


class Enhancement(Strict):
    """The weights β1, β2 and β3 of the External Enhancement terms."""

    separation: Weight = Field(0, description="Pushes the length scales apart.")
    length: Weight = Field(0, description="Keeps the length scales short.")
    variance: Weight = Field(0, description="Keeps the posterior variances small.")


class Spec(Strict):
    """Which model to fit. Store it with `exclude_unset`, since a method refuses others' fields."""

    method: str = Field("half-avae", json_schema_extra={"enum": list(METHODS)})
    sources: Literal["auto"] | Annotated[int, Field(ge=1, le=MOST_SOURCES)] = Field(
        "auto", description="How many sources. With the Half-AVAE family, may exceed the channels."
    )
    prior: Prior = Field("auto", description="auto chooses a kernel for each source.")
    decoder: Literal["linear", "mlp"] = "linear"
    posterior: Literal["full", "shared-variance"] = Field(
        "full", description="gp-avae always has shared-variance."
    )
    adversary_weight: Weight | None = Field(None, description="Λ, per sample. 0 turns it off.")
    enhancement: bool | Enhancement | None = Field(
        None, description="true for tuned weights. By default, on with shared-variance alone."
    )
    band: tuple[Hertz, Hertz] | None = Field(None, description="[low, high] in Hz to look in.")
    depth: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None, description="Layers of the network."
    )
    steps: Annotated[int, Field(ge=1, le=1_000_000)] | None = Field(
        None, description="Training steps."
    )
    restarts: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None, description="Starts to choose the best from."
    )
    from_job: Annotated[str, Field(max_length=64)] | None = Field(
        None, description="Apply that job's fitted model, without fitting."
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @property
    def shared_variance(self) -> bool:
        return self.posterior == "shared-variance" or self.method == "gp-avae"

    @property
    def collapses(self) -> bool:
        """Whether the Half-AVAE family's bound is a linear Gaussian model's marginal likelihood."""
        linear_gaussian = self.prior != "gaussian-mixture" and self.decoder == "linear"
        return linear_gaussian and not self.shared_variance

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        if method not in METHODS:
            known = ", ".join(
                name if each.identifiable else f"{name} (not identifiable)"
                for name, each in METHODS.items()
            )
            raise ValueError(f"{method[:40]!r} is not a method. Use one of {known}.")
        return method

    @field_validator("sources", mode="before")
    @classmethod
    def _a_count(cls, sources: Any) -> Any:
        if sources != "auto" and (isinstance(sources, bool) or sources not in _COUNTS):
            raise ValueError(f'Give "auto", or a whole number from 1 to {MOST_SOURCES}.')
        return sources

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        taken = (*COMMON_OPTIONS, *METHODS[self.method].options)
        given = {name for name in self.model_fields_set if getattr(self, name) is not None}
        if others := sorted(given - set(taken)):
            raise ValueError(
                f"{self.method} does not take {', '.join(others)}. It takes {', '.join(taken)}."
            )
        if self.from_job is not None and (others := sorted(given - {"from_job", "seed"})):
            raise ValueError(f"from_job brings its own model. Leave out {', '.join(others)}.")
        if self.band is not None and self.band[0] >= self.band[1]:
            raise ValueError("band is [low, high] in Hz. Put the lower frequency first.")
        if clash := self._clash(given):
            raise ValueError(f"{clash}. {COMBINATIONS}")
        return self

    def _clash(self, given: set[str]) -> str | None:
        mixture = self.prior == "gaussian-mixture"
        if self.method == "gp-avae" and mixture:
            return "gp-avae has Gaussian-process priors, not gaussian-mixture"
        if self.method == "gp-avae" and "posterior" in given and self.posterior == "full":
            return "The encoder of gp-avae cannot give a full posterior"
        if self.enhancement and mixture:
            return "enhancement acts on length scales, and gaussian-mixture has none"
        if self.band and not self.collapses:
            return "Only a model of the record's spectrum can keep to a band"
        return None


_COUNTS = list(range(1, MOST_SOURCES + 1))
