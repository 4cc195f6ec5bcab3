"""Apply the arguments `experiment` and `config_dir` of `mcsx.run` and `mcsx.sweep`."""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from mcsx.errors import McsxError

P = ParamSpec("P")
R = TypeVar("R")
# The function that reads a study with Hydra, as "module:function". `mcsx/__init__.py` supplies it.
STUDY_READERS: list[str] = []


def study_jobs(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the arguments of each job of the study that `arguments` names, or [arguments] if there is none."""
    if arguments.get("experiment") or arguments.get("config_dir"):
        return pkgutil.resolve_name(STUDY_READERS[0])(arguments)
    return [{key: value for key, value in arguments.items() if key not in ("experiment", "config_dir")}]


def filling_from_study(run: Callable[P, R]) -> Callable[P, R]:
    """Make `run` take the arguments that its caller leaves out from the study.

    The function cannot do this itself, because it cannot tell a default from the same value given by the caller.
    """

    @functools.wraps(run)
    def run_study(*positional: P.args, **arguments: P.kwargs) -> R:
        jobs = study_jobs(arguments)
        if len(jobs) > 1:
            raise McsxError(
                f"The study '{arguments['experiment']}' is a sweep of {len(jobs)} runs. Use mcsx.sweep, or give one "
                "value for each key that it sweeps."
            )
        return run(*positional, **jobs[0])

    return run_study
