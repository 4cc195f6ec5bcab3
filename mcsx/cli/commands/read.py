"""Show how files of predictions are read, without auditing them."""

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, PanelFlags, add_flags, given
from mcsx.errors import collecting_notes
from mcsx.predictions import Predictions
from mcsx.readers.answers import guesses, predictions_of, read_schema, sheets_of
from mcsx.readers.panels import PanelReading, read_panel


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("read", __doc__, example="mcsx read predictions.csv --target class")
    add_flags(parser, FileFlags, "reading the files")
    parser.add_argument("--consensus", action="store_true", help="as mcsx consensus would, with true labels or without")
    flags = parser.parse_intermixed_args(arguments)
    if flags.consensus:
        terminal.show_notes(read_panel_aloud(given(flags, PanelFlags))[1])
    else:
        read_aloud(given(flags, FileFlags))
    return 0


def read_aloud(files: FileFlags) -> tuple[Predictions, list[str]]:
    """Also returns what a report should say of the reading. It is shown first, so that an error can be traced to it."""
    with collecting_notes() as notes:
        schema = read_schema(files)
        terminal.say("\n".join(schema.lines()))
        p = predictions_of(schema)
    terminal.show_notes(notes)
    return p, [*guesses(schema), *notes]


def read_panel_aloud(files: PanelFlags) -> tuple[PanelReading, list[str]]:
    with collecting_notes() as notes:
        reading = read_panel(sheets_of(files), files)
    terminal.say("\n".join(reading.lines) + "\n")
    return reading, notes
