"""Say which models' predictions to keep, how to combine them, and whether that beats the best single model."""

import csv
import io
from pathlib import Path

from mcsx.cli import terminal
from mcsx.cli.commands.apply import AUDIT_ONLY_OPTIONS
from mcsx.cli.commands.read import read_and_describe
from mcsx.cli.flags import FileFlags, add_flags, request_from_flags, settings_from_flags
from mcsx.cli.summaries import show_result_locations
from mcsx.components.options import changed_options, option_values
from mcsx.jobs.audit import cost_page, page
from mcsx.jobs.audit.api import Audit, run_audit
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.readers.answers import KEPT_OPTIONS
from mcsx.results.files import RECOMMENDATION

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
        audit = run_audit(p, settings, request, files, notes, _apply_command(files, flags.out))
    # The notes about reading the files have already been printed.
    _show_audit(audit, [note for note in audit.notes if note not in notes])
    show_result_locations(audit.result, flags.out)
    terminal.say(f"Apply:   {audit.apply_command}")
    terminal.say(f"         Put your own files in place of the audited ones. {page.describe_new_files(audit)}")
    return 0


def _apply_command(files: FileFlags, out: Path) -> str:
    """Build the command that applies the recommendation to the audited files, and reads them as the audit did."""
    arguments = [_path_argument(path) for path in (out / RECOMMENDATION, *files.paths)]
    # The recommendation itself holds KEPT_OPTIONS and `abstain`.
    not_needed = ("path", "abstain", *KEPT_OPTIONS, *AUDIT_ONLY_OPTIONS)
    for name, value in changed_options(FileFlags, option_values(files)).items():
        if name not in not_needed:
            arguments += _flag_arguments(name.replace("_", "-"), value)
    return terminal.command_line("apply", *arguments, "--out", _path_argument(out / "decided.csv"))


def _path_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _flag_arguments(flag: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    if isinstance(value, list):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        value = line.getvalue()
    # After a space, a value that starts with a hyphen would be read as another flag.
    return [f"--{flag}={value}"] if str(value).startswith("-") else [f"--{flag}", str(value)]


def _show_audit(audit: Audit, notes: list[str]) -> None:
    terminal.say("\n" + "\n\n".join(page.main_findings(audit)) + "\n")
    if audit.pricing:
        terminal.say(cost_page.FRONTIER_CAPTION + "\n")
        terminal.show_records(cost_page.frontier_rows(audit), 2 * _MAX_ROWS, "frontier.csv", right=())
    terminal.say(page.MEMBERS_CAPTION + "\n")
    rows = page.member_rows(audit)
    n_shown = max(_MAX_ROWS, len(audit.selected))
    terminal.show_records(rows, n_shown, "members.csv", right=range(2, len(rows[0]) - 1))
    terminal.show_records(page.slice_rows(audit), _MAX_ROWS, "slices.csv", right=(1, 2, 3, 4))
    terminal.say("\n\n".join(page.background_findings(audit)) + "\n")
    terminal.show_notes(notes)
