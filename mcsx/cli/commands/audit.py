"""Say which models' predictions to keep, how to combine them, and whether that beats the best single model."""

from mcsx.cli import terminal
from mcsx.cli.commands.read import read_aloud
from mcsx.cli.flags import FileFlags, add_flags, given, request_of
from mcsx.cli.summaries import show_how_to_apply, show_places_of
from mcsx.jobs.audit import cost_page, page
from mcsx.jobs.audit.api import Audit, run_audit
from mcsx.jobs.audit.settings import AuditSettings

_MOST_ROWS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("audit", __doc__, example="mcsx audit predictions.csv --target class --keep 5 --out audit")
    add_flags(parser, AuditSettings, "the audit")
    add_flags(parser, FileFlags, "reading the files")
    parser.add_result_options()
    flags = parser.parse_intermixed_args(arguments)
    files, settings = given(flags, FileFlags), given(flags, AuditSettings)
    p, notes = read_aloud(files)
    with terminal.progress_bar("Folds") as progress:
        request = request_of(flags, terminal.command_line("audit", *arguments), progress)
        found = run_audit(p, settings, request, files, notes)
    _show(found, [note for note in found.notes if note not in notes])
    show_places_of(found.result, flags.out)
    show_how_to_apply(flags.out)
    return 0


def _show(found: Audit, notes: list[str]) -> None:
    terminal.say("\n" + "\n\n".join(page.decision(found)) + "\n")
    if found.pricing:
        terminal.say(cost_page.FRONTIER_READING)
    terminal.show_records(cost_page.frontier_rows(found), 2 * _MOST_ROWS, "frontier.csv", right=())
    terminal.show_records(page.member_rows(found), max(_MOST_ROWS, len(found.selected)), "members.csv", right=(2, 3))
    terminal.show_records(page.slice_rows(found), _MOST_ROWS, "slices.csv", right=(1, 2, 3, 4))
    terminal.say("\n\n".join(page.background(found)) + "\n")
    terminal.show_notes(notes)
