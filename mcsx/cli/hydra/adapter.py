"""Wrap every use of Hydra's private API, and the one patch to submitit. tests/cli/test_hydra_adapter.py checks them.

The public `hydra.main` prints tracebacks, exits the process and discards the jobs' results. The public `hydra.compose`
cannot run a job, or compose a sweep.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import DictConfig

from mcsx.errors import McsxError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise McsxError(f"{message}. See mcsx --help.")


def parse_flags(arguments: list[str]) -> argparse.Namespace:
    """Parse Hydra's flags, which may appear before, between or after the key=value overrides."""
    return _Parser("mcsx", parents=[get_args_parser()], add_help=False).parse_intermixed_args(arguments)


class HydraApp:
    """A Hydra application with one primary config file. Call `close` after use, because Hydra's state is global."""

    def __init__(self, folder: Path, name: str, user_folder: Path | None = None) -> None:
        search_path = create_config_search_path(str(folder))
        if user_folder:
            # Search the user's folder first, so that a study file can have the same name as a built-in preset.
            search_path.prepend("command-line", f"file://{user_folder}", anchor=SearchPathQuery(provider="main"))
        self._hydra = Hydra.create_main_hydra2("mcsx", search_path)
        self._name = name
        self.config_loader = self._hydra.config_loader

    def close(self) -> None:
        GlobalHydra.instance().clear()

    def compose(self, overrides: list[str], is_sweep: bool = False) -> DictConfig:
        return self._hydra.compose_config(self._name, overrides, RunMode.MULTIRUN if is_sweep else RunMode.RUN)

    def run(self, task: Callable[[DictConfig], Any], overrides: list[str]) -> Any:
        """Run one job, and return what the task returned."""
        return self._hydra.run(self._name, task, overrides, with_log_configuration=False).return_value

    def multirun(self, task: Callable[[DictConfig], Any], overrides: list[str]) -> Any:
        """Run the configured sweeper, and return what it returned."""
        return self._hydra.multirun(self._name, task, overrides, with_log_configuration=False)

    def show(self, flags: argparse.Namespace, overrides: list[str]) -> None:
        """Print what --hydra-help, --cfg or --info asks for."""
        if flags.hydra_help:
            self._hydra.hydra_help(self._name, get_args_parser(), flags)
        elif flags.cfg:
            self._hydra.show_cfg(self._name, overrides, flags.cfg, flags.package, flags.resolve)
        else:
            self._hydra.show_info(flags.info, self._name, overrides)


@contextmanager
def returning_submitit_errors() -> Iterator[None]:
    """Make Hydra's submitit launcher return an error in place of each job that has no result.

    Without this patch, the launcher raises at the first such job, and loses track of the jobs that are still running.
    """
    from submitit import Job

    results = Job.results

    def results_or_error(job: Any) -> list[Any]:
        try:
            return results(job)
        except RuntimeError as error:
            return [error]

    Job.results = results_or_error  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        Job.results = results  # type: ignore[method-assign]
