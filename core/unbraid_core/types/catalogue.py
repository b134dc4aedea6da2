"""Every method, declared once: what it assumes, needs and takes, and where its code is.

The API reads this without torch, so a method's code is named here and imported by the worker.
"""

from functools import partial

from pydantic import BaseModel, Field

from unbraid_core.limits import FEWEST_SAMPLES


class MethodInfo(BaseModel):
    name: str
    summary: str
    choose_when: str
    assumes: str
    recovers: str
    fails: str
    options: tuple[str, ...] = ()
    identifiable: bool = True
    uses_labels: bool = False
    takes_gaps: bool = False
    more_sources_than_channels: bool = False
    has_variances: bool = False
    fewest_samples: int = FEWEST_SAMPLES
    fewest_segments: int | None = Field(
        None, description="Distinct labels needed. By default, one more than the sources."
    )
    starts_from: str | None = Field(
        None, description='What `start: "auto"` starts from. `diagnostics.start` names it.'
    )
    runner: str = Field("", exclude=True)  # "module:function", from a Task to a Separation
    trains: bool = Field(False, exclude=True)  # whether it always trains a network


# Every method takes these; `options` lists what it takes besides.
COMMON_OPTIONS = ("method", "sources", "seed", "from_job")
FAMILY = ("half-avae", "half-vae", "gp-avae")
# What `prior` may be. `priors.register` appends the name of a new kernel.
PRIORS = [
    "auto",
    "squared-exponential",
    "matern",
    "oscillator",
    "gaussian-mixture",
    "time-frequency",
]

_family = partial(
    MethodInfo,
    runner="unbraid_core.solvers:run",
    starts_from="Where it is trained: slow features or, with too few channels, the default's fit.",
    more_sources_than_channels=True,
    has_variances=True,
)
_network = partial(
    MethodInfo,
    options=("depth", "steps", "restarts", "start"),
    fewest_samples=500,
    starts_from="Random weights.",
    trains=True,
)
_channelwise = partial(_network, options=("steps", "restarts", "start"))
_FROM_LIKELIHOOD = (
    "The fit of likelihood, which its own objective then refines, so the two give nearly the same "
    'sources. To compare methods, set start to "random".'
)
_LINEAR = "The sources and their mixing, up to order and sign."
_SIGNED = "Each source with its waveform, not only its magnitude, up to order and sign."
_SCALES = "An invertible mixing of sources whose scales change, each in its own way, with a label."
_STEADY = "Sources whose scales change in step, or not at all, stay mixed."
_SPARSE = "An invertible mixing of sources that follow their past, with heavy-tailed steps."
_GAUSSIAN = "Gaussian sources of one spectrum, and samples out of time order, stay mixed."
_BENT = "A linear mixing of non-Gaussian sources, then a monotone distortion in each channel."

_METHODS = (
    _family(
        name="half-avae",
        summary="Gaussian-process priors, a posterior with no encoder, and an adversary.",
        choose_when="You are unsure, want modes, or have gaps or more sources than channels.",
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
            "frequencies",
            "start",
        ),
        takes_gaps=True,
    ),
    _family(
        name="half-vae",
        summary="half-avae without its adversary.",
        choose_when="You want the priors of half-avae alone, to see what its adversary adds.",
        assumes="Sources that differ in their spectra or, with gaussian-mixture, are not Gaussian.",
        recovers="The sources, up to order and sign, with variances.",
        fails="With a kernel prior, sources with the same spectrum stay mixed.",
        options=("prior", "decoder", "posterior", "enhancement", "band", "frequencies", "start"),
        takes_gaps=True,
    ),
    _family(
        name="gp-avae",
        summary="The priors and adversary of half-avae, with the posterior from an encoder.",
        choose_when="You want an encoder to compare half-avae with.",
        assumes="Independent sources that differ in their spectra, one channel for each.",
        recovers="The sources, up to order and sign, with one variance each.",
        fails="With more sources than channels there is no inverse for the encoder to learn.",
        options=("prior", "decoder", "posterior", "adversary_weight", "enhancement", "start"),
        starts_from="With decoder mlp, the fit of half-avae. Otherwise as half-avae.",
    ),
    MethodInfo(
        name="fastica",
        runner="unbraid_core.methods.linear.fastica:fastica",
        summary="Linear ICA by a fixed-point iteration.",
        choose_when="The mixing is linear, and the sources are peaked or flat. Any order will do.",
        assumes="A linear mixing of independent sources, at most one of them Gaussian.",
        recovers=_LINEAR,
        fails="Gaussian sources stay mixed.",
    ),
    MethodInfo(
        name="sobi",
        runner="unbraid_core.methods.linear.sobi:sobi",
        summary="Linear separation from lagged covariances.",
        choose_when="The mixing is linear, and the sources may be Gaussian but differ in colour.",
        assumes="A linear mixing of sources that differ in their spectra, in time order.",
        recovers=_LINEAR,
        fails="Sources with the same spectrum stay mixed.",
    ),
    MethodInfo(
        name="nonstationary",
        runner="unbraid_core.methods.linear.nonstationary:nonstationary",
        fewest_segments=2,
        summary="Linear separation from the covariances of segments.",
        choose_when="The mixing is linear, and the sources grow loud and quiet in turn.",
        assumes="A linear mixing of sources whose variances change with a label.",
        recovers=_LINEAR,
        fails=_STEADY,
        uses_labels=True,
        fewest_samples=64,
    ),
    _network(
        name="likelihood",
        runner="unbraid_core.methods.generative.likelihood:likelihood",
        summary="Maximum likelihood through an invertible network.",
        choose_when="The mixing is nonlinear. Try it first, with labels or without.",
        assumes=f"{_SCALES} Without labels, sources that follow their past will also do.",
        recovers=_SIGNED,
        fails=_STEADY,
        uses_labels=True,
    ),
    _network(
        name="tcl",
        runner="unbraid_core.methods.contrastive.tcl:tcl",
        starts_from=_FROM_LIKELIHOOD,
        summary="Time-contrastive learning: tell each sample's segment.",
        choose_when="You have segment labels, and want a classifier's objective.",
        assumes=_SCALES,
        recovers=_SIGNED,
        fails=_STEADY,
        uses_labels=True,
    ),
    _network(
        name="pcl",
        runner="unbraid_core.methods.contrastive.pcl:pcl",
        starts_from="The better of likelihood's fit and random weights.",
        summary="Permutation-contrastive learning: tell true pairs of times from false.",
        choose_when="You have time order and no labels, and the sources may be waves.",
        assumes=_SPARSE,
        recovers=_SIGNED,
        fails=_GAUSSIAN,
    ),
    _network(
        name="gcl",
        runner="unbraid_core.methods.contrastive.gcl:gcl",
        starts_from=_FROM_LIKELIHOOD,
        summary="Generalised contrastive learning: tell a sample's own label from another.",
        choose_when="You have labels, and want a two-class objective.",
        assumes=_SCALES,
        recovers=_SIGNED,
        fails=_STEADY,
        uses_labels=True,
    ),
    _network(
        name="iia",
        runner="unbraid_core.methods.contrastive.iia:iia",
        starts_from=_FROM_LIKELIHOOD,
        summary="Independent innovation analysis of a nonlinear autoregression.",
        choose_when="The system feeds back on itself, and you want the shocks that drive it.",
        assumes="Each time follows from the last and from innovations whose scales change.",
        recovers="The innovations with their waveforms, up to order and sign.",
        fails="Innovations of steady scale, or a memory of more than one sample, stay mixed.",
        uses_labels=True,
    ),
    _network(
        name="ice-beem",
        runner="unbraid_core.methods.contrastive.ice_beem:ice_beem",
        starts_from=_FROM_LIKELIHOOD,
        summary="A conditional energy model, fitted by contrast with a flow's draws.",
        choose_when="You have labels, and want an energy model's objective.",
        assumes=_SCALES,
        recovers=_SIGNED,
        fails=_STEADY,
        uses_labels=True,
    ),
    _network(
        name="ivae",
        runner="unbraid_core.methods.generative.ivae:ivae",
        summary="The identifiable VAE: a prior for each label.",
        choose_when="You have labels, and want variances.",
        assumes=f"{_SCALES} Little noise.",
        recovers=f"{_SIGNED} With variances.",
        fails=_STEADY,
        uses_labels=True,
        has_variances=True,
    ),
    _network(
        name="slow-vae",
        runner="unbraid_core.methods.generative.slow_vae:slow_vae",
        summary="A VAE of consecutive pairs, whose steps are sparse.",
        choose_when="You have time order and no labels, and want variances.",
        assumes=f"{_SPARSE} Little noise.",
        recovers=f"{_SIGNED} With variances.",
        fails=_GAUSSIAN,
        has_variances=True,
    ),
    _network(
        name="hm-nica",
        runner="unbraid_core.methods.generative.hm_nica:hm_nica",
        starts_from="A fit that takes each short window as a state of its own.",
        summary="Maximum likelihood with a hidden Markov chain in place of labels.",
        choose_when="The sources pass through lasting states, and nobody noted when.",
        assumes="An invertible mixing of Gaussian sources, whose means and scales a chain sets.",
        recovers=_SIGNED,
        fails="States that are too brief, too few or too alike leave the sources mixed.",
    ),
    _network(
        name="snica",
        runner="unbraid_core.methods.generative.snica:snica",
        starts_from="SOBI's most predictable outputs; one restart in four is random.",
        summary="Structured nonlinear ICA: switching linear dynamics, seen through noise.",
        choose_when="The mixing is nonlinear and noisy, with several channels for each source.",
        assumes="Sources that each switch between two dynamics, in more channels than sources.",
        recovers="Each source, up to order, sign and a mild monotone bend, with variances.",
        fails="Sources that never switch and share a spectrum stay mixed.",
        has_variances=True,
    ),
    _channelwise(
        name="post-nonlinear",
        runner="unbraid_core.methods.generative.post_nonlinear:post_nonlinear",
        starts_from="FastICA for one restart, and random weights for the rest.",
        summary="Maximum likelihood for a linear mixing seen through distorting sensors.",
        choose_when="The mixing is linear, but the sensors saturate or distort.",
        assumes=_BENT,
        recovers=_SIGNED,
        fails="Gaussian sources, or a distortion before the mixing, stay mixed.",
    ),
    _channelwise(
        name="adversarial",
        runner="unbraid_core.methods.contrastive.adversarial:adversarial",
        summary="Independence, as judged by a critic, with the encoder of post-nonlinear.",
        choose_when="As for post-nonlinear, if you would assume no density for the sources.",
        assumes=_BENT,
        recovers=_SIGNED,
        fails="Gaussian sources stay mixed, and so does any dependence that the critic misses.",
    ),
    MethodInfo(
        name="pca",
        runner="unbraid_core.methods.controls.pca:pca",
        summary="Principal components. A control: not identifiable.",
        choose_when="You want to show that decorrelating is not separating.",
        assumes="Nothing.",
        recovers="Uncorrelated mixtures of the sources.",
        fails="Always leaves a rotation undetermined.",
        identifiable=False,
    ),
    _network(
        name="vae",
        runner="unbraid_core.methods.controls.vae:vae",
        summary="The plain variational autoencoder. A control: not identifiable.",
        choose_when="You want to show that rebuilding the channels is not separating.",
        assumes="Nothing.",
        recovers="A code from which the channels can be rebuilt, with variances.",
        fails="Any rotation of the code fits as well.",
        identifiable=False,
        has_variances=True,
    ),
    _channelwise(
        name="darmois",
        runner="unbraid_core.methods.controls.darmois:darmois",
        summary="Conditional distribution functions. A control: not identifiable.",
        choose_when="You want to show that independence alone is not separating.",
        assumes="Nothing.",
        recovers="Independent, uniform outputs that are not the sources.",
        fails="One output is always a function of the first channel alone.",
        identifiable=False,
    ),
)
METHODS = {method.name: method for method in _METHODS}
