"""Which model to fit: the `model` field of a request."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.types.catalogue import COMMON_OPTIONS, FAMILY, METHODS, PRIORS

Solver = Literal["whittle", "time-frequency", "variational"]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Hertz = Annotated[float, Field(ge=0)]
Frequencies = Annotated[
    tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1, max_length=MOST_SOURCES)
]

COMBINATIONS = (
    "These work: half-avae or half-vae with a kernel prior or gaussian-mixture, and any decoder "
    "and posterior; gp-avae with a kernel prior and posterior shared-variance; enhancement with a "
    "kernel prior. With decoder linear and posterior full, also: prior time-frequency; band with "
    "a kernel prior; frequencies with prior auto or oscillator. The kernel priors are auto, "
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

    method: str = Field(
        "half-avae", json_schema_extra=lambda schema: schema.update(enum=[*METHODS])
    )
    sources: Literal["auto"] | Annotated[int, Field(ge=1, le=MOST_SOURCES)] = Field(
        "auto", description="How many sources. With the Half-AVAE family, may exceed the channels."
    )
    prior: str = Field(
        "auto",
        description="auto chooses a kernel for each source, or time-frequency where that fits.",
        json_schema_extra=lambda schema: schema.update(enum=[*PRIORS]),
    )
    decoder: Literal["linear", "mlp"] = "linear"
    posterior: Literal["full", "shared-variance"] = Field(
        "full", description="gp-avae always has shared-variance."
    )
    adversary_weight: Weight | None = Field(None, description="Λ, per sample. 0 turns it off.")
    enhancement: bool | Enhancement | None = Field(
        None, description="true for tuned weights. By default, on with shared-variance alone."
    )
    band: tuple[Hertz, Hertz] | None = Field(None, description="[low, high] in Hz to look in.")
    frequencies: Frequencies | None = Field(
        None, description="Hz. Fit exactly these modes, starting here, in place of a search."
    )
    depth: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None, description="Layers of the network."
    )
    steps: Annotated[int, Field(ge=1, le=1_000_000)] | None = Field(
        None, description="Training steps."
    )
    restarts: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None, description="Starts to choose the best from."
    )
    start: Literal["auto", "random"] = Field(
        "auto", description="For a network: auto may start from another method's fit."
    )
    from_job: Annotated[str, Field(max_length=64)] | None = Field(
        None, description="Apply that job's fitted model, without fitting."
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @property
    def shared_variance(self) -> bool:
        return self.posterior == "shared-variance" or self.method == "gp-avae"

    @property
    def has_kernels(self) -> bool:
        """Whether the prior is a Gaussian process for each source."""
        return self.prior not in ("gaussian-mixture", "time-frequency")

    @property
    def solver(self) -> Solver | None:
        """Which solver of the Half-AVAE family fits this model. None for the other methods.

        With a linear decoder, Gaussian priors and a full posterior, the bound is the marginal
        likelihood, and no posterior has to be learnt.
        """
        if self.method not in FAMILY:
            return None
        if self.decoder != "linear" or self.shared_variance or self.prior == "gaussian-mixture":
            return "variational"
        return "whittle" if self.has_kernels else "time-frequency"

    @property
    def finds_modes(self) -> bool:
        return (
            self.solver == "whittle" and self.prior in ("auto", "oscillator") and not self.from_job
        )

    @property
    def trains(self) -> bool:
        """Whether fitting runs the training loop, which a GPU speeds up at any size."""
        return METHODS[self.method].trains or self.solver == "variational"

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

    @field_validator("prior")
    @classmethod
    def _known_prior(cls, prior: str) -> str:
        if prior not in PRIORS:
            raise ValueError(f"{prior[:40]!r} is not a prior. Use one of {', '.join(PRIORS)}.")
        return prior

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
        self._check_frequencies()
        return self

    def _clash(self, given: set[str]) -> str | None:
        if self.method == "gp-avae" and not self.has_kernels:
            return f"gp-avae has Gaussian-process priors, not {self.prior}"
        if self.method == "gp-avae" and "posterior" in given and self.posterior == "full":
            return "The encoder of gp-avae cannot give a full posterior"
        if self.prior == "time-frequency" and self.solver != "time-frequency":
            return "time-frequency needs decoder linear and posterior full"
        if self.enhancement and not self.has_kernels:
            return f"enhancement acts on length scales, and {self.prior} has none"
        if self.band and self.solver != "whittle":
            return "Only a model of the record's spectrum can keep to a band"
        if self.start == "random" and not self.trains:
            return "Only a model that is trained, such as one with decoder mlp, has a random start"
        oscillates = self.solver == "whittle" and self.prior in ("auto", "oscillator")
        if self.frequencies and not oscillates:
            return "Only a model of the record's spectrum with oscillators can fit frequencies"
        return None

    def _check_frequencies(self) -> None:
        if self.frequencies is None:
            return
        if self.sources != "auto" and self.sources < len(self.frequencies):
            raise ValueError(
                f"frequencies names {len(self.frequencies)} modes, but sources is {self.sources}. "
                "Leave sources out, or raise it."
            )
        if self.band and not all(self.band[0] <= hz <= self.band[1] for hz in self.frequencies):
            raise ValueError("Some frequencies lie outside band. Widen it, or leave them out.")


_COUNTS = list(range(1, MOST_SOURCES + 1))
