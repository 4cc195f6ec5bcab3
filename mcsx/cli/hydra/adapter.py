"""Wrap every use of Hydra's private API, and the one patch to submitit. tests/cli/test_hydra_adapter.py checks them.

The public `hydra.main` prints tracebacks, exits the process and discards the jobs' results. The public `hydra.compose`
cannot run a job, or compose a sweep.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.completion_plugin import DefaultCompletionPlugin
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from mcsx.errors import McsxError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise McsxError(f"{message}. See mcsx --help.")


def parse_flags(arguments: list[str]) -> argparse.Namespace:
    """Parse Hydra's flags, which may appear before, between or after the key=value overrides."""
    return _Parser("mcsx", parents=[get_args_parser()], add_help=False).parse_intermixed_args(arguments)


@contextmanager
def separate_config_store() -> Iterator[ConfigStore]:
    """Keep mcsx's stored configs apart from those of a calling program that uses Hydra too."""
    # Hydra's plugins store their configs when they are first loaded, and these must outlive the block.
    Plugins.instance()
    store = ConfigStore.instance()
    original = store.repo
    store.repo = {key: original[key] for key in ("hydra", "experiment", "_dummy_empty_config_.yaml") if key in original}
    try:
        yield store
    finally:
        store.repo = original


class HydraApp:
    """A Hydra application with one primary config file. It leaves Hydra's global instance alone."""

    def __init__(self, folder: Path, name: str, user_folder: Path | None = None) -> None:
        search_path = create_config_search_path(str(folder))
        before_folder = SearchPathQuery(provider="main")
        if user_folder:
            # Search the user's folder first, so that a study file can have the same name as a built-in preset.
            search_path.prepend("command-line", f"file://{user_folder}", anchor=before_folder)
        # A plugin can add a metric to a built-in set. The stored set must then replace the set's file.
        search_path.prepend("schema", "structured://", anchor=before_folder)
        self.config_loader = ConfigLoaderImpl(search_path)
        self._hydra = Hydra("mcsx", self.config_loader)
        self._name = name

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

    def print_completion_script(self, action: str, shell: str) -> None:
        """Print the shell code that installs or uninstalls tab completion."""
        # Hydra completes the program in sys.argv[0]. After `python -m mcsx`, it would take over Python's completion.
        program, sys.argv[0] = sys.argv[0], "mcsx"
        try:
            self._hydra.shell_completion(self._name, [f"{action}={shell}"])
        finally:
            sys.argv[0] = program

    def completions(self, overrides: list[str], word: str) -> list[str]:
        """Return the groups, choices and options that start with `word`, in the configuration that `overrides` give."""
        with suppress(OmegaConfBaseException, OSError):
            return DefaultCompletionPlugin(self.config_loader)._query(self._name, " ".join([*overrides, word]))
        return []


@contextmanager
def wrapping_launcher(wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Give a sweeper that starts in this block `wrap(launcher)` in place of the configured launcher."""
    plugins: Any = Plugins.instance()
    instantiate = plugins.instantiate_launcher
    plugins.instantiate_launcher = lambda *arguments, **named: wrap(instantiate(*arguments, **named))
    try:
        yield
    finally:
        del plugins.instantiate_launcher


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
