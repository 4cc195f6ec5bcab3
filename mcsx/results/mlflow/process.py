"""Change MLflow's process-wide settings for a short time only, because the calling program may use MLflow too."""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from mcsx.results.mlflow import internals

# MLflow would otherwise report usage, and wait four minutes for a server that is down.
QUIET_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
}
# The levels that MLflow gives these loggers when it is imported with no MLFLOW_LOGGING_LEVEL.
_USUAL_LOG_LEVELS = {"mlflow": logging.INFO, "alembic": logging.WARNING}


class _SharedChange:
    """A change to the process that the first `with` block makes, and the last one undoes, in whichever threads."""

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._open_blocks = 0
        self._undo = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._open_blocks:
                self._undo.enter_context(self._change())
            self._open_blocks += 1
        try:
            yield
        finally:
            with self._lock:
                self._open_blocks -= 1
                if not self._open_blocks:
                    self._undo.close()


@contextmanager
def _quiet_settings() -> Iterator[None]:
    """Turn off MLflow's telemetry and logging, except where the user has set the variable for it."""
    added = {name: value for name, value in QUIET_ENVIRONMENT.items() if name not in os.environ}
    with ExitStack() as undo:
        for name, value in added.items():
            os.environ[name] = value
            undo.callback(os.environ.pop, name, None)
        if "MLFLOW_LOGGING_LEVEL" in added:
            for name, usual_level in _USUAL_LOG_LEVELS.items():
                logger = logging.getLogger(name)
                undo.callback(logger.setLevel, logger.level or usual_level)
                logger.setLevel(logging.CRITICAL)
        yield


@contextmanager
def _hidden_warnings() -> Iterator[None]:
    """Hide the warnings from inside MLflow, and those about how mcsx calls it. Users can do nothing about them."""
    # `warnings.catch_warnings` would also undo the changes that other threads make in the meantime.
    before = list(warnings.filters)
    warnings.filterwarnings("ignore", module=r"(mlflow|sqlalchemy|alembic)(\.|$)")
    for category in (DeprecationWarning, FutureWarning):
        warnings.filterwarnings("ignore", category=category, module=r"mcsx\.results\.mlflow\.")
    added = [entry for entry in warnings.filters if entry not in before]
    try:
        yield
    finally:
        for entry in added:
            with suppress(ValueError):
                warnings.filters.remove(entry)  # type: ignore[attr-defined]


@contextmanager
def _silence() -> Iterator[None]:
    with _quiet_settings(), _hidden_warnings():
        yield


# Import and call MLflow only inside `with mlflow_silenced()`.
mlflow_silenced = _SharedChange(_silence)
# Fit models inside `with autologging_paused()`. After a user's `mlflow.autolog()`, each would get its own MLflow run.
autologging_paused = _SharedChange(internals.autologging_disabled)
