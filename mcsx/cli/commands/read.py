"""Show how files of predictions are read, without auditing them."""

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, add_flags, given
from mcsx.errors import collecting_notes
from mcsx.files.tables.answers import guesses, predictions_of, survey_of
from mcsx.predictions import Predictions


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("read", __doc__)
    add_flags(parser, FileFlags, "reading the files")
    read_aloud(given(parser.parse_intermixed_args(arguments), FileFlags))
    return 0


def read_aloud(files: FileFlags) -> tuple[Predictions, list[str]]:
    """Also returns what a report should say of the reading. It is shown first, so that an error can be traced to it."""
    with collecting_notes() as notes:
        survey = survey_of(files)
        terminal.say("\n".join(survey.lines()))
        p = predictions_of(survey)
    terminal.show_notes(notes)
    return p, [*guesses(survey), *notes]
