"""What each method assumes, needs and takes. Read without torch."""

from pydantic import BaseModel


class MethodInfo(BaseModel):
    name: str
    summary: str
    assumes: str
    recovers: str
    fails: str
    options: tuple[str, ...] = ()
    identifiable: bool = True
    uses_labels: bool = False
    takes_gaps: bool = False
    more_sources_than_channels: bool = False
    has_variances: bool = False


# Every method takes these; `options` lists what it takes besides.
COMMON_OPTIONS = ("method", "sources", "seed", "from_job")
FAMILY = ("half-avae", "half-vae", "gp-avae")

_METHODS = (
    MethodInfo(
        name="half-avae",
        summary="Gaussian-process priors, a posterior with no encoder, and an adversary.",
        assumes="Independent sources that differ in their spectra, or are not Gaussian.",
        recovers="The sources, up to order and sign, with variances; modes with their damping.",
        fails="Gaussian sources with the same spectrum stay mixed.",
        options=(
            "prior",
            "decoder",
            "posterior",
            "adversary_weight",
            "enhancement",
            "band",
        ),
        takes_gaps=True,
        more_sources_than_channels=True,
        has_variances=True,
    ),
    MethodInfo(
        name="half-vae",
        summary="half-avae without its adversary.",
        assumes="Sources that differ in their spectra or, with gaussian-mixture, are not Gaussian.",
        recovers="The sources, up to order and sign, with variances.",
        fails="With a kernel prior, sources with the same spectrum stay mixed.",
        options=("prior", "decoder", "posterior", "enhancement", "band"),
        takes_gaps=True,
        more_sources_than_channels=True,
        has_variances=True,
    ),
    MethodInfo(
        name="gp-avae",
        summary="The priors and adversary of half-avae, with the posterior from an encoder.",
        assumes="Independent sources that differ in their spectra, one channel for each.",
        recovers="The sources, up to order and sign, with one variance each.",
        fails="With more sources than channels there is no inverse for the encoder to learn.",
        options=("prior", "decoder", "posterior", "adversary_weight", "enhancement"),
        more_sources_than_channels=True,
        has_variances=True,
    ),
    MethodInfo(
        name="pca",
        summary="Principal components. A control: not identifiable.",
        assumes="Nothing.",
        recovers="Uncorrelated mixtures of the sources.",
        fails="Always leaves a rotation undetermined.",
        identifiable=False,
    ),
)
METHODS = {method.name: method for method in _METHODS}
