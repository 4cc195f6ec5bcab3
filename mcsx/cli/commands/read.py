"""Show how mcsx reads files of predictions, without analysing them."""

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, PanelFlags, add_flags, settings_from_flags
from mcsx.errors import collecting_notes
from mcsx.predictions import Predictions
from mcsx.readers.answers import build_predictions, describe_guesses, read_schema, read_sheets
from mcsx.readers.description import describe
from mcsx.readers.panels import PanelReading, read_panel


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("read", __doc__, example="mcsx read predictions.csv --target class")
    add_flags(parser, PanelFlags, "reading the files")
    parser.add_argument(
        "--consensus",
        action="store_true",
        help="Show how mcsx consensus would read the files. They then need no true labels.",
    )
    flags = parser.parse_intermixed_args(arguments)
    if flags.consensus or getattr(flags, "ordinal", False):
        _, notes = read_and_describe_panel(settings_from_flags(flags, PanelFlags))
        terminal.show_notes(notes)
    else:
        read_and_describe(settings_from_flags(flags, FileFlags))
    return 0


def read_and_describe(files: FileFlags) -> tuple[Predictions, list[str]]:
    """Print how the files are read, and return the predictions and the notes that a report should show about them."""
    with collecting_notes() as notes:
        schema = read_schema(files)
        # Print the columns' roles first, so that the user can trace an error in the next step to a wrong guess.
        terminal.say("\n".join(describe(schema)))
        p = build_predictions(schema)
    terminal.show_notes(notes)
    return p, [*describe_guesses(schema), *notes]


def read_and_describe_panel(files: PanelFlags) -> tuple[PanelReading, list[str]]:
    """Print how `mcsx consensus` reads the files. Return the members' answers, and warnings to show later."""
    with collecting_notes() as notes:
        reading = read_panel(read_sheets(files), files)
    terminal.say("\n".join(reading.lines) + "\n")
    return reading, notes
