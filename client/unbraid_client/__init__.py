"""A client for the Unbraid service: `Client(url, key).separate(signals, sample_rate=100)`."""

from unbraid_client.answers import (
    Candidate,
    Comparison,
    Job,
    Pairing,
    Result,
    Setup,
    Source,
    Window,
)
from unbraid_client.baselines import Baselines, Standing
from unbraid_client.client import Client
from unbraid_client.errors import JobFailed, Refused, StillRunning, UnbraidError, Unreachable
from unbraid_client.request import Options

__all__ = [
    "Baselines",
    "Candidate",
    "Client",
    "Comparison",
    "Job",
    "JobFailed",
    "Options",
    "Pairing",
    "Refused",
    "Result",
    "Setup",
    "Source",
    "Standing",
    "StillRunning",
    "UnbraidError",
    "Unreachable",
    "Window",
]
