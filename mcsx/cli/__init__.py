"""The `mcsx` command, which passes its arguments to a subcommand or to Hydra, and prints any error."""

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
from mcsx.errors import McsxError, McsxWarning, is_installed

COMMANDS = ("read", "audit", "consensus", "apply", "monitor", "compare", "ui", "log", "cache", "plugins", "check")


def _repeat_lost_interrupt(unraisable: Any) -> None:
    """Raise Ctrl-C or SIGTERM again if it arrived in a finaliser or a weakref callback, where Python discards it.

    SQLAlchemy has many such callbacks, so without this hook a run would ignore some interrupts.
    """
    if unraisable.exc_type is KeyboardInterrupt:
        timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM])
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def _reduce_garbage_collection() -> None:
    """Make Python's garbage collector run less often.

    Importing scikit-learn and MLflow creates about a million objects that live until the process ends. With the default
    settings, scanning these objects again and again takes a third of a short run's time.
    """
    gc.set_threshold(1_000_000)
    # Python also collects garbage at exit, but it skips frozen objects.
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    module = "hydra.launch"
    if arguments and arguments[0] in COMMANDS:
        module = f"commands.{arguments[0]}"
        arguments = arguments[1:]
    _reduce_garbage_collection()
    # By default SIGTERM ends the process at once. Raising an exception instead lets MLflow mark the run as killed.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _repeat_lost_interrupt
    try:
        if module != "commands.apply" and not is_installed("numba"):
            raise McsxError(
                "This is a light install of mcsx, which can only run `mcsx apply`. For the other commands, install "
                "mcsx again without --no-deps."
            )
        with warnings.catch_warnings(action="default", category=McsxWarning), terminal.showing_status():
            warnings.showwarning = terminal.warning_printer()
            return importlib.import_module(f"mcsx.cli.{module}").run(arguments)
    except KeyboardInterrupt:
        # Hide the errors that partly built objects raise when they are destroyed.
        sys.unraisablehook = lambda unraisable: None
        terminal.show_error("Interrupted.")
        return 130
    except BrokenPipeError:
        # The program that read the output, such as `head`, has ended. Discard the output that is still buffered.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("MCSX_TRACEBACK"):
            raise
        terminal.show_error(terminal.describe_error(error))
        return 2 if isinstance(error, McsxError) else 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
