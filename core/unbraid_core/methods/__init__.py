"""Every method, by the name that the catalogue gives it."""

from unbraid_core import solvers
from unbraid_core.methods import (
    adversarial,
    darmois,
    fastica,
    gcl,
    hm_nica,
    ice_beem,
    iia,
    ivae,
    likelihood,
    nonstationary,
    pca,
    pcl,
    post_nonlinear,
    slow_vae,
    snica,
    sobi,
    tcl,
    vae,
)
from unbraid_core.types.catalogue import FAMILY
from unbraid_core.types.task import Method

RUNNERS: dict[str, Method] = {
    **dict.fromkeys(FAMILY, solvers.run),
    "fastica": fastica.fastica,
    "sobi": sobi.sobi,
    "nonstationary": nonstationary.nonstationary,
    "likelihood": likelihood.likelihood,
    "tcl": tcl.tcl,
    "pcl": pcl.pcl,
    "gcl": gcl.gcl,
    "iia": iia.iia,
    "ice-beem": ice_beem.ice_beem,
    "ivae": ivae.ivae,
    "slow-vae": slow_vae.slow_vae,
    "hm-nica": hm_nica.hm_nica,
    "snica": snica.snica,
    "post-nonlinear": post_nonlinear.post_nonlinear,
    "adversarial": adversarial.adversarial,
    "pca": pca.pca,
    "vae": vae.vae,
    "darmois": darmois.darmois,
}
