"""The command line."""

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from mcsx.cli import terminal
from mcsx.errors import McsxError, McsxWarning

COMMANDS = ("read", "audit", "consensus", "apply", "compare", "ui", "log", "cache", "plugins", "check")


def _repeat_lost_interrupt(unraisable: Any) -> None:
    """Raise Ctrl-C or SIGTERM again if it arrived in a finaliser or a weakref callback, where Python discards it.

    SQLAlchemy has many such callbacks, so a run would otherwise ignore some interrupts.
    """
    if unraisable.exc_type is KeyboardInterrupt:
        again = threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM])
        again.daemon = True
        again.start()
    else:
        sys.__unraisablehook__(unraisable)


def _reduce_garbage_collection() -> None:
    """Keep the collector from scanning the libraries' objects over and over, which takes a third of a short run.

    Importing scikit-learn and MLflow creates about a million objects that live until the process ends.
    """
    gc.set_threshold(1_000_000)
    # Python collects again as it exits. Frozen objects are skipped.
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    is_command = bool(arguments) and arguments[0] in COMMANDS
    module = f"commands.{arguments.pop(0)}" if is_command else "hydra.launch"
    _reduce_garbage_collection()
    # An exception, unlike the default, lets a run be marked as killed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _repeat_lost_interrupt
    try:
        with warnings.catch_warnings(action="default", category=McsxWarning), terminal.showing_status():
            warnings.showwarning = terminal.show_warning
            return importlib.import_module(f"mcsx.cli.{module}").run(arguments)
    except KeyboardInterrupt:
        # Objects caught half built complain as they are destroyed.
        sys.unraisablehook = lambda unraisable: None
        terminal.complain("Interrupted.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("MCSX_TRACEBACK"):
            raise
        terminal.complain(terminal.explained(error))
        return 2 if isinstance(error, McsxError) else 1
    finally:
        signal.signal(signal.SIGTERM, previous)
