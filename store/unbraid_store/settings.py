"""The `UNBRAID_*` environment variables."""

import re
import shutil
from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from unbraid_core.errors import UnbraidError
from unbraid_core.types.error_text import error_text
from unbraid_store.webhooks import parse_hosts

Seconds = Annotated[float, Field(gt=0, le=100 * 365 * 86400)]
KEY_ENTRY = re.compile(r"([\w.@-]{1,64}):([!-~]+)", re.ASCII)
# Redis stops when it cannot write its log, so this much of a disk stays free.
SPARE_DISK = 64 * 10**6


class CannotStart(UnbraidError):
    code = "cannot_start"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_", env_ignore_empty=True)

    redis_url: SecretStr | None = None
    redis_dir: Path | None = None
    redis_memory: ByteSize | None = None
    archive_url: str | None = None
    api_keys: SecretStr | None = None
    allow_anyone: bool = False
    allowed_hosts: str = ""
    webhook_hosts: str = ""
    queue_depth: Annotated[int, Field(ge=1)] = 10_000
    arrays_seconds: Seconds = 86400
    job_seconds: Seconds = 30 * 86400
    purge_seconds: Seconds = 3600
    deadline_seconds: Seconds = 3600
    worker_memory: Annotated[ByteSize, Field(gt=0)] = ByteSize(8 * 10**9)
    lease_seconds: Annotated[Seconds, Field(ge=1)] = 20
    alive_file: Path | None = None
    readers: Annotated[int, Field(ge=1)] = 4
    reader_memory: ByteSize = ByteSize(6 * 10**9)
    reader_seconds: Seconds = 300

    @field_validator("redis_url")
    @classmethod
    def _a_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("Start it with redis://, rediss:// or unix://.")
        return url

    @field_validator("archive_url")
    @classmethod
    def _a_folder_or_a_bucket(cls, url: str | None) -> str | None:
        if url is None or re.fullmatch(r"s3://[\w.-]+(/.*)?", url):
            return url
        if "://" in (path := url.removeprefix("file://")):
            raise ValueError("Give a folder, or s3://BUCKET or s3://BUCKET/PREFIX.")
        return str(Path(path).expanduser().absolute())

    @field_validator("api_keys")
    @classmethod
    def _well_formed_keys(cls, keys: SecretStr | None) -> SecretStr | None:
        _owners(keys)
        return keys

    @field_validator("webhook_hosts")
    @classmethod
    def _well_formed_hosts(cls, hosts: str) -> str:
        parse_hosts(hosts)
        return hosts

    @property
    def url(self) -> str:
        if self.redis_url is None:
            raise CannotStart("Set UNBRAID_REDIS_URL to the Redis that the API uses.")
        return self.redis_url.get_secret_value()

    @property
    def owners(self) -> dict[str, str]:
        """The owner of each key."""
        return _owners(self.api_keys)

    @property
    def frozen_seconds(self) -> float:
        """How long a worker's process may be silent before it counts as frozen."""
        return max(20, self.lease_seconds)

    def disk_free(self) -> int | None:
        """What may still be written to Redis's disk, where this process can see that."""
        folder = self.redis_dir
        return shutil.disk_usage(folder).free - SPARE_DISK if folder and folder.exists() else None


def _owners(keys: SecretStr | None) -> dict[str, str]:
    owners: dict[str, str] = {}
    for place, entry in enumerate(keys.get_secret_value().split(",") if keys else (), 1):
        if not (match := KEY_ENTRY.fullmatch(entry.strip())):
            raise ValueError(f"Entry {place} is not owner:key. Write owner:key,owner:key.")
        if owners.setdefault(match[2], match[1]) != match[1]:
            raise ValueError(f"Entry {place} repeats another owner's key. Give each its own.")
    return owners


def load() -> Settings:
    """Read the environment. An error names the variable and never shows its value."""
    try:
        return Settings()
    except ValidationError as error:
        text = error_text(error.errors(), spell=lambda name: f"UNBRAID_{name.upper()}")
        raise CannotStart(text) from None
