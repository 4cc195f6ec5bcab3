"""Say which models' predictions to keep, how to combine them, and whether that beats the best single model."""

from mcsx.cli import terminal
from mcsx.cli.commands.read import read_aloud
from mcsx.cli.flags import FileFlags, add_flags, given
from mcsx.cli.summaries import show_places
from mcsx.jobs.audit import cost_page, page
from mcsx.jobs.audit.api import Origin, run_audit
from mcsx.jobs.audit.outcome import Audit
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.recommendation import rule
from mcsx.results.publish import TrackingSettings, experiment_name

_MOST_ROWS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("audit", __doc__)
    add_flags(parser, AuditSettings, "the audit")
    add_flags(parser, FileFlags, "reading the files")
    parser.add_result_options()
    flags = parser.parse_intermixed_args(arguments)
    files, settings = given(flags, FileFlags), given(flags, AuditSettings)
    tracking = TrackingSettings(not flags.no_tracking, flags.uri, experiment_name(flags.experiment))
    p, notes = read_aloud(files)
    origin = Origin(files, terminal.command_line("audit", *arguments), notes)
    with terminal.progress_bar("Folds") as progress:
        found = run_audit(p, settings, origin, flags.out, tracking, progress)
    _show(found, found.notes[len(notes) :])
    show_places(flags.out, tracking.enabled and not tracking.uri)
    terminal.say(f"Apply:   {terminal.command_line('apply', str(flags.out / rule.FILE), 'NEW_FILE')}")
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
