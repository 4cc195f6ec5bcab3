"""The launcher for `hydra/launcher=dask`, which runs a sweep's jobs on a Dask cluster.

Hydra imports this module every time it starts, so Dask is imported only inside the functions that need it.
"""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, open_dict

_LOOPBACK = "127.0.0.1"


@dataclass
class DaskSettings:
    _target_: str = f"{__name__}.DaskLauncher"
    # The address of a running scheduler, such as tcp://host:8786. By default, a local cluster is started.
    address: str | None = None
    # The number of worker processes in the local cluster. The default is one per core.
    n_workers: int | None = None
    # How many seconds to wait for the scheduler, and then for its first worker.
    timeout: float = 20


ConfigStore.instance().store("dask", DaskSettings, "hydra/launcher", provider="mcsx")


def _run_pickled(job: bytes) -> JobReturn:
    """Restore Hydra's global state in a Dask worker, and run one job there."""
    import cloudpickle

    launcher, state, number, overrides = cloudpickle.loads(job)
    setup_globals()
    Singleton.set_state(state)
    config = launcher.context.config_loader.load_sweep_config(launcher.config, overrides)
    with open_dict(config):
        config.hydra.job.id = config.hydra.job.num = number
    HydraConfig.instance().set_config(config)
    return run_job(launcher.task, config, "hydra.sweep.dir", "hydra.sweep.subdir", launcher.context)


class DaskLauncher(Launcher):
    def __init__(self, address: str | None, n_workers: int | None, timeout: float) -> None:
        self.address = address
        self.n_workers = n_workers
        self.timeout = timeout

    def setup(self, *, hydra_context: Any, task_function: Any, config: DictConfig) -> None:
        self.context = hydra_context
        self.task = task_function
        self.config = config

    def _connect(self, stack: ExitStack) -> Any:
        """Return a Dask client for the scheduler at `address`, or for a new local cluster. `stack` closes it."""
        import dask
        from distributed import Client, LocalCluster

        from mcsx import McsxError

        if self.address is None:
            # A daemon worker cannot start child processes, which the n_jobs option needs.
            stack.enter_context(dask.config.set({"distributed.worker.daemon": False}))
            cluster = LocalCluster(
                n_workers=self.n_workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                silence_logs=logging.CRITICAL,
                # Dask limits BLAS to one thread per worker, but does not limit mcsx's Numba kernels.
                env={"NUMBA_NUM_THREADS": "1"},
            )
            return stack.enter_context(Client(stack.enter_context(cluster)))
        try:
            client = stack.enter_context(Client(self.address, timeout=self.timeout))
            client.wait_for_workers(1, timeout=self.timeout)
        except (OSError, ValueError):
            raise McsxError(
                f"No Dask scheduler with a worker answers at {self.address}. Check hydra.launcher.address, "
                "or raise hydra.launcher.timeout."
            ) from None
        # Hydra's state is global to a process, so two jobs in one worker would read each other's configuration.
        if max(client.nthreads().values()) > 1:
            raise McsxError(
                "A Dask worker has several threads, but mcsx needs one. Start the workers with --nthreads 1."
            )
        return client

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        import cloudpickle

        state = Singleton.get_state()
        with ExitStack() as stack:
            client = self._connect(stack)
            futures = []
            for number, overrides in enumerate(job_overrides, initial_job_idx):
                # Send the job as bytes. Otherwise Dask would search inside Hydra's objects for Dask objects.
                job = cloudpickle.dumps((self, state, number, list(overrides)))
                futures.append(client.submit(_run_pickled, job, pure=False))
            return [_wait_for(future, overrides) for future, overrides in zip(futures, job_overrides, strict=True)]


def _wait_for(future: Any, overrides: Sequence[str]) -> JobReturn:
    """Return a job's result, or the error that ended the job.

    Dask raises an error for a job that kills every worker that tries it. Returning it lets the other jobs finish.
    """
    try:
        return future.result()
    except Exception as error:
        return JobReturn(overrides=overrides, status=JobStatus.COMPLETED, _return_value=error)
