"""Say which models' predictions to keep, how to combine them, and whether that beats the best single model."""

from mcsx.cli import terminal
from mcsx.cli.commands.read import read_and_describe
from mcsx.cli.flags import FileFlags, add_flags, request_from_flags, settings_from_flags
from mcsx.cli.next_commands import apply_command
from mcsx.cli.summaries import guarantee_status, show_result_locations
from mcsx.jobs.audit import cost_page, page, sampling_page
from mcsx.jobs.audit.api import Audit, run_audit
from mcsx.jobs.audit.settings import AuditSettings

# A table at the terminal is cut off after this many rows. The CSV files hold all the rows.
_MAX_ROWS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("audit", __doc__, example="mcsx audit predictions.csv --target class --keep 5 --out audit")
    add_flags(parser, AuditSettings, "the audit")
    add_flags(parser, FileFlags, "reading the files")
    parser.add_result_options()
    flags = parser.parse_intermixed_args(arguments)
    files = settings_from_flags(flags, FileFlags)
    settings = settings_from_flags(flags, AuditSettings)
    p, notes = read_and_describe(files)
    with terminal.progress_bar("Folds") as progress:
        request = request_from_flags(flags, terminal.command_line("audit", *arguments), progress)
        audit = run_audit(p, settings, request, files, notes, apply_command(files, files.paths, flags.out))
    # The notes about reading the files have already been printed.
    _show_audit(audit, [note for note in audit.notes if note not in notes])
    show_result_locations(audit.result, flags.out)
    terminal.say(f"Apply:   {audit.apply_command}")
    terminal.say(f"         Put your own files in place of the audited ones. {page.describe_new_files(audit)}")
    return guarantee_status(audit.recommendation)


def _show_audit(audit: Audit, notes: list[str]) -> None:
    terminal.say("\n" + "\n\n".join(page.main_findings(audit)) + "\n")
    if audit.pricing:
        terminal.say(cost_page.FRONTIER_CAPTION + "\n")
        terminal.show_records(cost_page.frontier_rows(audit), 2 * _MAX_ROWS, "frontier.csv", right=())
    if by_samples := sampling_page.size_rows(audit):
        terminal.say(sampling_page.SIZES_CAPTION + "\n")
        terminal.show_records(by_samples, _MAX_ROWS, "by_samples.csv", right=range(1, len(by_samples[0])))
    terminal.say(page.members_caption(audit) + "\n")
    rows = page.member_rows(audit)
    n_shown = max(_MAX_ROWS, len(audit.selected))
    terminal.show_records(rows, n_shown, "members.csv", right=range(2, len(rows[0]) - 1))
    terminal.show_records(page.slice_rows(audit), _MAX_ROWS, "slices.csv", right=(1, 2, 3, 4))
    terminal.say("\n\n".join(page.background_findings(audit)) + "\n")
    terminal.show_notes(notes)
