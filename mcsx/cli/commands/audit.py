"""Say which models' predictions to keep, how to combine them, and whether that beats the best single model."""

from pathlib import Path

from mcsx.auditing import recommendation
from mcsx.auditing.audit import Origin, run_audit
from mcsx.auditing.outcome import Audit
from mcsx.auditing.procedure import AuditSettings
from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, add_flags, given
from mcsx.cli.summaries import show_places
from mcsx.errors import collecting_notes
from mcsx.files.tables.answers import read_answers
from mcsx.tracking.recording import TrackingSettings

_MOST_ROWS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("audit", __doc__)
    add_flags(parser, AuditSettings, "the audit")
    add_flags(parser, FileFlags, "reading the files")
    parser.add_argument(
        "--out", type=Path, default=terminal.new_folder(), help="by default a new folder under outputs/"
    )
    parser.add_store_options(TrackingSettings.experiment)
    parser.add_argument("--no-tracking", action="store_true", help="do not log the audit to MLflow")
    flags = parser.parse_intermixed_args(arguments)
    files, settings = given(flags, FileFlags), given(flags, AuditSettings)
    tracking = TrackingSettings(not flags.no_tracking, flags.uri, flags.experiment)
    with collecting_notes() as notes:
        p = read_answers(files)
    # At once, so that a column taken amiss can be put right without waiting for the result.
    terminal.show_notes(notes)
    origin = Origin(files, terminal.command_line("audit", *arguments), notes)
    with terminal.progress_bar("Folds") as progress:
        found = run_audit(p, settings, origin, flags.out, tracking, progress)
    _show(found, found.notes[len(notes) :])
    show_places(flags.out, tracking.enabled and not tracking.uri)
    terminal.say(f"Apply:   {terminal.command_line('apply', str(flags.out / recommendation.FILE), 'NEW_FILE')}")
    return 0


def _show(found: Audit, notes: list[str]) -> None:
    terminal.say("\n" + "\n\n".join(found.findings()) + "\n")
    rows = [(r["member"], f"{r['accuracy']:.2%}", r["reason"] or "selected") for r in found.members[:_MOST_ROWS]]
    if len(found.members) > _MOST_ROWS:
        rows.append((f"{len(found.members) - _MOST_ROWS} more", "", "see members.csv"))
    terminal.show_table(("member", "accuracy", "verdict"), rows, right=(1,))
    terminal.show_notes(notes)
