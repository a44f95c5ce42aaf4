"""Every setting of the service. Each is also an environment variable with the prefix BELLWRIGHT_."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MEBIBYTE = 2**20
GIBIBYTE = 2**30


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="BELLWRIGHT_", env_ignore_empty=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on; 0 picks a free one."""
    workers: PositiveInt | None = None
    """Concurrent long tasks, and as many quick ones. Defaults to the number of cores."""
    api_keys: Annotated[list[str], NoDecode] = Field([], repr=False)
    """Comma-separated API keys. If unset, requests need no key."""
    allowed_hosts: Annotated[list[str], NoDecode] = []
    """Comma-separated host names that a server without keys accepts besides localhost and IP addresses."""
    data_dir: Path = Path("~/.local/state/bellwright")
    """The directory that holds jobs and their results."""
    database_url: SecretStr | None = None
    """A PostgreSQL database to hold jobs instead of `data_dir`, and to share them with other machines."""
    access_log: bool = True
    """Log a line per request."""

    max_body_bytes: PositiveInt = GIBIBYTE
    """The largest request body, as sent and after decompression."""
    max_states: PositiveInt = 10_000_000
    """The maximum number of states in a model."""
    max_transitions: PositiveInt = 100_000_000
    """The maximum number of transitions that a model stores."""
    max_pairs: PositiveInt = 150_000_000
    """The maximum number of feasible state-action pairs in a factored model."""
    max_horizon: PositiveInt = 1_000_000
    """The maximum number of steps in a finite horizon."""
    max_nesting: int = Field(32, ge=8, le=128)
    """The deepest nesting of arrays and objects in JSON."""
    max_response_bytes: PositiveInt = 512 * MEBIBYTE
    """The largest response body."""
    max_seconds: PositiveFloat = 60
    """The timeout for a request's computation, and separately for its wait for a worker."""
    max_queue: NonNegativeInt = 128
    """The maximum number of requests that wait for a worker, per lane."""
    max_memory_bytes: PositiveInt | None = None
    """The memory that running requests may use together. Defaults to most of the machine's or the container's."""
    max_spool_bytes: PositiveInt = 4 * GIBIBYTE
    """The temporary disk space that request bodies may use together."""
    upload_timeout_seconds: PositiveFloat = 20
    """The timeout for a request's headers, and for each further KiB of its body."""
    drain_seconds: NonNegativeFloat = 30
    """How long running requests get to finish after SIGTERM."""

    run_jobs: bool = True
    """Run jobs in this process. If false, it only accepts jobs and serves their status and results."""
    job_concurrency: PositiveInt | None = None
    """Concurrent jobs in this process. Defaults to `workers`."""
    job_time_limit: PositiveFloat = 86400
    """The seconds that a job may compute."""
    job_tries: PositiveInt = 5
    """The maximum number of attempts of a job whose worker dies."""
    job_retention: float = Field(7 * 86400, gt=0, le=1e10)
    """The seconds for which a finished job and its result are kept."""
    max_queued_jobs: PositiveInt = 1000
    """The maximum number of queued jobs."""
    max_stored_bytes: PositiveInt = 10 * GIBIBYTE
    """The space that jobs and their results may use together."""

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split_keys(cls, keys: Any) -> Any:
        if not isinstance(keys, str):
            return keys
        # An empty list here would open a service that was meant to require keys.
        if not (key_list := keys.replace(",", " ").split()):
            raise ValueError("holds no key: give keys separated by commas, or leave it unset")
        return key_list

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _parse_hosts(cls, hosts: str | list[str]) -> list[str]:
        entries = hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts
        for entry in entries:
            if not re.fullmatch(r"\*|(\*\.)?[\w-]+(\.[\w-]+)*\.?", entry, re.ASCII):
                raise ValueError(
                    f"{entry!r} is not a host name: write solver.example.com, *.example.com or *, "
                    "without a scheme or port"
                )
        return [entry.lower().removesuffix(".") for entry in entries]

    @field_validator("database_url")
    @classmethod
    def _require_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        # After a second @, part of the password would be read as the host, which errors name.
        if url and not re.fullmatch(r"postgres(ql)?(\+psycopg)?://[^@]*@?[^@]*", url.get_secret_value()):
            raise ValueError("must look like postgresql://user:password@host/database, with %40 for an @ in a password")
        return url
