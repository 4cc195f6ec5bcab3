"""Handle `mcsx -sc`, which installs tab completion in a shell and answers the shell's queries."""

import os
import re
from contextlib import suppress

from mcsx.cli import COMMANDS, terminal
from mcsx.cli.hydra.app import opened_app
from mcsx.errors import McsxError

_REQUEST = re.compile(r"(install|uninstall|query)=(bash|zsh|fish)")
_CONFIG_DIR = re.compile(r"""\s(?:--config-dir|-cd)[=\s]+("[^"]*"|'[^']*'|\S+)\s""")


def complete(arguments: list[str]) -> None:
    request = _REQUEST.fullmatch(" ".join(arguments))
    if not request:
        raise McsxError("-sc needs install=SHELL or uninstall=SHELL, where SHELL is bash, zsh or fish.")
    action, shell = request.groups()
    if action == "query":
        # The line is unfinished and may be invalid. An error message would spoil what the user is typing.
        with suppress(McsxError):
            terminal.say("\n".join(_completions(os.environ.get("COMP_LINE", ""))))
        return
    with opened_app(None) as app:
        app.print_completion_script(action, shell)


def _completions(line: str) -> list[str]:
    """Return the words that could replace the last word of `line`. If there are none, the shell offers file names."""
    *earlier, word = re.split(r"\s+", line.lstrip())
    earlier = earlier[1:]
    if word.startswith("-") or (earlier and (earlier[0] in COMMANDS or earlier[-1] in ("--config-dir", "-cd"))):
        return []
    commands = [] if earlier else [command for command in COMMANDS if command.startswith(word)]
    config_dir = _CONFIG_DIR.search(line)
    # Only the choices of groups affect which options exist. If a sweep lists several, offer the first one's options.
    choices = (re.match(r"[\w/]+=(\[[\w,-]*\]|[\w-]+)", text) for text in earlier)
    with opened_app(config_dir[1].strip("'\"") if config_dir else None) as app:
        return [*commands, *app.completions([choice[0] for choice in choices if choice], word)]
