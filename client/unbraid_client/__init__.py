"""A client for the Unbraid service: `Client(url, key).separate(signals, sample_rate=100)`."""

from unbraid_client.answers import Job, Result, Source
from unbraid_client.client import Client
from unbraid_client.errors import JobFailed, Refused, StillRunning, UnbraidError, Unreachable
from unbraid_client.request import Options

__all__ = [
    "Client",
    "Job",
    "JobFailed",
    "Options",
    "Refused",
    "Result",
    "Source",
    "StillRunning",
    "UnbraidError",
    "Unreachable",
]
