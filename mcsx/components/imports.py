"""When each module was imported, so that a later edit of its file can be told."""

import sys
import time
from typing import Any

_STARTED = time.time_ns()
_moments: dict[str, int] = {}


class _Clock:
    """An import hook that finds nothing."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name not in sys.modules or target is not None:
            _moments[name] = time.time_ns()


sys.meta_path.insert(0, _Clock)


def imported_at(name: str) -> int:
    """For a module that came before mcsx, as a plugin may by a moment, when mcsx did."""
    return _moments.get(name, _STARTED)
