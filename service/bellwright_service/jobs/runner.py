"""`bellwright worker`: a process that computes jobs and serves no HTTP."""

import asyncio
import signal

from bellwright_service.core import logs
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.jobs.failures import StoreConfigurationError
from bellwright_service.jobs.service import Jobs
from bellwright_service.pool.pool import Pool


def run_worker(settings: Settings) -> None:
    """Compute jobs until SIGTERM or SIGINT."""
    logs.configure_logging()
    try:
        asyncio.run(_run_jobs(settings.model_copy(update={"run_jobs": True})))
    except asyncio.CancelledError:
        pass
    except StoreConfigurationError as error:
        raise SystemExit(error.detail) from None


async def _run_jobs(settings: Settings) -> None:
    main_task = asyncio.current_task()
    assert main_task is not None
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            signal_number, lambda: main_task.cancelling() or main_task.cancel()
        )
    async with Pool(settings) as pool, Jobs(settings, pool) as jobs:
        # Until the solver is loaded, this process would hold jobs that another could start.
        await pool.warm.wait()
        try:
            await jobs.get_store()
        except StoreConfigurationError:
            raise
        except ProblemDetailsError:
            pass  # The store thread retries.
        await asyncio.Future()
