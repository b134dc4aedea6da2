"""A client for the Unbraid service: `Client(url, key).separate(signals, sample_rate=100)`."""

from unbraid_client.answers import Comparison, Job, Result, Source, Standing
from unbraid_client.baselines import Baselines
from unbraid_client.client import Client
from unbraid_client.errors import JobFailed, Refused, StillRunning, UnbraidError, Unreachable
from unbraid_client.request import Options

__all__ = [
    "Baselines",
    "Client",
    "Comparison",
    "Job",
    "JobFailed",
    "Options",
    "Refused",
    "Result",
    "Source",
    "Standing",
    "StillRunning",
    "UnbraidError",
    "Unreachable",
]
