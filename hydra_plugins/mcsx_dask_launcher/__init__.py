"""`hydra/launcher=dask`: a sweep's jobs on a Dask cluster. Hydra imports this at every start, so Dask loads late."""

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
    # A running scheduler, such as tcp://host:8786; by default a local cluster is started.
    address: str | None = None
    # The local cluster's processes; by default one a core.
    n_workers: int | None = None
    # Seconds to wait for the scheduler, and for its first worker.
    timeout: float = 20


ConfigStore.instance().store("dask", DaskSettings, "hydra/launcher", provider="mcsx")


def _run_pickled(job: bytes) -> JobReturn:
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
        self.address, self.n_workers, self.timeout = address, n_workers, timeout

    def setup(self, *, hydra_context: Any, task_function: Any, config: DictConfig) -> None:
        self.context, self.task, self.config = hydra_context, task_function, config

    def _client(self, stack: ExitStack) -> Any:
        import dask
        from distributed import Client, LocalCluster

        from mcsx import McsxError

        if self.address is None:
            # Workers must be free to start processes of their own, for n_jobs.
            stack.enter_context(dask.config.set({"distributed.worker.daemon": False}))
            cluster = LocalCluster(
                n_workers=self.n_workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                silence_logs=logging.CRITICAL,
                # Dask holds BLAS to one thread a worker, but does not know of the kernels.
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
        # Hydra's state is one to a process, so two jobs in one worker would read each other's.
        if max(client.nthreads().values()) > 1:
            raise McsxError("A Dask worker has several threads. Start the workers with --nthreads 1.")
        return client

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        import cloudpickle

        state = Singleton.get_state()
        with ExitStack() as stack:
            client = self._client(stack)
            # As bytes, so that Dask does not search Hydra's objects for its own.
            jobs = [cloudpickle.dumps((self, state, n, list(o))) for n, o in enumerate(job_overrides, initial_job_idx)]
            futures = [client.submit(_run_pickled, job, pure=False) for job in jobs]
            return [self._gathered(future, overrides) for future, overrides in zip(futures, job_overrides, strict=True)]

    def _gathered(self, future: Any, overrides: Sequence[str]) -> JobReturn:
        """A job that kills every worker that it is given comes back as a failure, and the rest go on."""
        try:
            return future.result()
        except Exception as error:
            return JobReturn(overrides=overrides, status=JobStatus.COMPLETED, _return_value=error)
