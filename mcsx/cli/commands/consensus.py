"""Label every row from a panel of judges, annotators or rules, with few true labels or none."""

from mcsx.cli import terminal
from mcsx.cli.commands.read import read_panel_aloud
from mcsx.cli.flags import PanelFlags, add_flags, given, request_of
from mcsx.cli.summaries import show_how_to_apply, show_places_of
from mcsx.jobs.consensus import page
from mcsx.jobs.consensus.api import Source, run_consensus

_MOST_ROWS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("consensus", __doc__, example="mcsx consensus predictions.csv --out consensus")
    add_flags(parser, PanelFlags, "reading the files", omit=("groups", "slices", "weight", "fold", "time"))
    parser.add_argument(
        "--chosen",
        metavar="FILE",
        help="the known rows that are no random sample: a table with their id, or all, or none; by default those that "
        "earlier results in or beside --out suggested. A filled-in to_label.csv speaks for its own rows",
    )
    parser.add_argument("--seed", type=int, default=0, help="decides every draw")
    parser.add_result_options()
    flags = parser.parse_intermixed_args(arguments)
    files = given(flags, PanelFlags)
    reading, notes = read_panel_aloud(files)
    request = request_of(flags, terminal.command_line("consensus", *arguments))
    source = Source(reading.panel, files.label(), files.listed("abstain") or None, notes, files, reading.lists)
    found = run_consensus(source, flags.chosen, flags.seed, request)
    terminal.say("\n\n".join(found.findings()) + "\n")
    terminal.show_records(page.member_rows(found), _MOST_ROWS, "members.csv", right=(1, 2))
    terminal.show_notes(found.notes)
    terminal.say(f"Labels:  {flags.out / 'labels.csv'}")
    show_places_of(found.result, flags.out)
    show_how_to_apply(flags.out)
    return 0
