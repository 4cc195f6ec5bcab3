"""Label every row from a panel of judges, annotators or rules, with few true labels or none."""

from mcsx.cli import terminal
from mcsx.cli.commands.read import read_and_describe_panel
from mcsx.cli.flags import PanelFlags, add_flags, request_from_flags, settings_from_flags
from mcsx.cli.summaries import show_how_to_apply, show_result_locations
from mcsx.jobs.consensus import page
from mcsx.jobs.consensus.api import ConsensusInput, run_consensus

_MAX_PRINTED_MEMBERS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("consensus", __doc__, example="mcsx consensus predictions.csv --out consensus")
    add_flags(parser, PanelFlags, "reading the files", omit=("groups", "slices", "weight", "fold", "time"))
    parser.add_argument(
        "--chosen",
        metavar="FILE",
        help="which labelled rows you or mcsx picked for a reason, such as being hard. They are not typical, so they "
        "are not used to measure accuracy. "
        "Give a table with their ids in a column 'id', or the word 'all' or 'none'. By default, they are read from "
        "earlier results in --out and its sibling folders. For rows labelled in a to_label.csv, that file's 'kind' "
        "column decides",
    )
    parser.add_argument("--seed", type=int, default=0, help="the seed for every random draw")
    parser.add_result_options()
    flags = parser.parse_intermixed_args(arguments)
    files = settings_from_flags(flags, PanelFlags)
    reading, notes = read_and_describe_panel(files)
    request = request_from_flags(flags, terminal.command_line("consensus", *arguments))
    abstain = files.listed("abstain") or None
    source = ConsensusInput(reading.panel, files.label(), abstain, notes, files, reading.lists, reading.layout)
    consensus = run_consensus(source, flags.chosen, flags.seed, request)
    terminal.say("\n\n".join(consensus.findings()) + "\n")
    terminal.say(page.MEMBER_ORDER + "\n")
    terminal.show_records(page.member_rows(consensus), _MAX_PRINTED_MEMBERS, "members.csv", right=(1, 2))
    terminal.show_notes(consensus.notes)
    terminal.say(f"Labels:  {flags.out / 'labels.csv'}")
    show_result_locations(consensus.result, flags.out)
    show_how_to_apply(flags.out)
    return 0
