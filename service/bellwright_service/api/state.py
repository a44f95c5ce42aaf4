"""The objects that one application shares between its requests."""

from dataclasses import dataclass

from bellwright_service.api.authentication import ApiKeys
from bellwright_service.api.metrics import Metrics
from bellwright_service.api.request_body import Spool
from bellwright_service.core.settings import Settings
from bellwright_service.jobs.service import Jobs
from bellwright_service.pool.pool import Pool


@dataclass(kw_only=True)
class ServiceState:
    """Stored as `app.state.service`. `pool` and `jobs` are None unless the lifespan is running."""

    settings: Settings
    api_keys: ApiKeys
    spool: Spool
    metrics: Metrics
    pool: Pool | None = None
    jobs: Jobs | None = None
    is_stopping: bool = False
