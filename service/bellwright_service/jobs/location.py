"""The location of the SQLite store, apart from `database` so that finding it does not load SQLAlchemy."""

from pathlib import Path

from bellwright_service.core.settings import Settings
from bellwright_service.jobs.failures import StoreConfigurationError


def get_sqlite_path(settings: Settings) -> Path:
    try:
        return settings.data_dir.expanduser().absolute() / "jobs.sqlite"
    except RuntimeError:
        raise StoreConfigurationError(
            "The service's user has no home directory to hold jobs. Set BELLWRIGHT_DATA_DIR to an absolute path."
        ) from None
