"""Show how mcsx reads files of predictions, without auditing them."""

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, PanelFlags, add_flags, given
from mcsx.errors import collecting_notes
from mcsx.predictions import Predictions
from mcsx.readers.answers import describe_guesses, predictions_of, read_schema, sheets_of
from mcsx.readers.panels import PanelReading, read_panel


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("read", __doc__, example="mcsx read predictions.csv --target class")
    add_flags(parser, FileFlags, "reading the files")
    parser.add_argument(
        "--consensus", action="store_true", help="Read the files as mcsx consensus does, which needs no true labels."
    )
    flags = parser.parse_intermixed_args(arguments)
    if flags.consensus:
        _, notes = read_panel_aloud(given(flags, PanelFlags))
        terminal.show_notes(notes)
    else:
        read_aloud(given(flags, FileFlags))
    return 0


def read_aloud(files: FileFlags) -> tuple[Predictions, list[str]]:
    """Print how the files are read, and return the predictions and the notes that a report should show about them."""
    with collecting_notes() as notes:
        schema = read_schema(files)
        # Print the columns' roles first, so that the user can trace an error in the next step to a wrong guess.
        terminal.say("\n".join(schema.describe()))
        p = predictions_of(schema)
    terminal.show_notes(notes)
    return p, [*describe_guesses(schema), *notes]


def read_panel_aloud(files: PanelFlags) -> tuple[PanelReading, list[str]]:
    """Print how the input of a consensus is read, and return the panel and the notes. The notes are not printed."""
    with collecting_notes() as notes:
        reading = read_panel(sheets_of(files), files)
    terminal.say("\n".join(reading.lines) + "\n")
    return reading, notes
