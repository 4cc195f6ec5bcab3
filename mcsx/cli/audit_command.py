"""Say which models' predictions to keep, how to combine them, and whether that beats the best single model."""

import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np

from mcsx.auditing import recommendation
from mcsx.auditing.outcome import Audit
from mcsx.auditing.procedure import AuditSettings, Procedure
from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, add_flags, given
from mcsx.cli.summaries import show_places
from mcsx.components import Meaning
from mcsx.errors import McsxError, collecting_notes
from mcsx.experiment.settings import TrackingSettings
from mcsx.files import make_folder
from mcsx.hookspecs import Run
from mcsx.observing import observed
from mcsx.options import option_values
from mcsx.provenance import describe_pool, versions
from mcsx.redaction import redacted_config
from mcsx.results import Band, Result
from mcsx.tables.pools import read_predictions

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
        p = read_predictions(files)
    # At once, so that a column taken amiss can be put right without waiting for the result.
    terminal.show_notes(notes)
    procedure, out = Procedure(p, settings), flags.out.expanduser()
    make_folder(out)
    config = {
        "audit": option_values(settings),
        "input": option_values(files),
        "tracking": option_values(tracking),
    }
    tracked = Run(uuid.uuid4().hex, f"audit of {files.label()}", config, out)
    command = terminal.command_line("audit", *arguments)
    data = {"name": files.label(), **describe_pool(p)}
    result = Result("audit", tracked.id, tracked.name, "audit", command, redacted_config(config), versions(), data)
    with terminal.progress_bar("Folds") as progress, observed(tracked, progress) as advance:
        found = procedure.run(advance)
        new_notes, found.notes = found.notes, [*notes, *found.notes]
        contents = found.files()
        try:
            contents[recommendation.FILE] = replace(found.recommendation, positive=files.positive).to_json()
        except McsxError as error:
            (out / recommendation.FILE).unlink(missing_ok=True)
            new_notes.append(str(error))
        _record(result, found)
        result.save(out, contents | found.page(f"Audit of {files.label()}", command, result.versions).files())
    _show(found, new_notes)
    show_places(out, tracking.enabled and not tracking.uri)
    if recommendation.FILE in contents:
        terminal.say(f"Apply:   {terminal.command_line('apply', str(out / recommendation.FILE), 'NEW_FILE')}")
    return 0


def _record(result: Result, found: Audit) -> None:
    for name, (value, meaning) in found.metrics().items():
        result.metrics[name], result.meanings[name] = value, meaning
    name, sizes = f"by_members_kept/{found.objective}", np.array(list(found.by_size))
    result.curves[name] = Band("round", sizes, np.array(list(found.by_size.values())), sizes * np.nan, sizes * 0 + 1)
    result.meanings[name] = (
        Meaning("bits", "lower") if found.objective == "log_loss" else Meaning("share of rows", "higher")
    )
    result.notes = found.notes


def _show(found: Audit, notes: list[str]) -> None:
    terminal.say("\n" + "\n\n".join(found.findings()) + "\n")
    rows = [(r["member"], f"{r['accuracy']:.2%}", r["reason"] or "selected") for r in found.members[:_MOST_ROWS]]
    if len(found.members) > _MOST_ROWS:
        rows.append((f"{len(found.members) - _MOST_ROWS} more", "", "see members.csv"))
    terminal.show_table(("member", "accuracy", "verdict"), rows, right=(1,))
    terminal.show_notes(notes)
