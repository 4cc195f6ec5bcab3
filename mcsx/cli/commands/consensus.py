"""Label every row from a panel of judges, annotators or rules, with few true labels or none."""

from dataclasses import replace

from mcsx.cli import terminal
from mcsx.cli.commands.read import read_and_describe_panel
from mcsx.cli.flags import PanelFlags, add_flags, request_from_flags, settings_from_flags
from mcsx.cli.next_commands import add_labels_command, apply_command
from mcsx.cli.summaries import guarantee_status, show_result_locations
from mcsx.jobs.consensus import page, rates_page
from mcsx.jobs.consensus.api import ConsensusInput, run_consensus
from mcsx.jobs.guarantee.calibration import GuaranteeSettings

_MAX_PRINTED_ROWS = 15


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("consensus", __doc__, example="mcsx consensus predictions.csv --out consensus")
    add_flags(
        parser, PanelFlags, "reading the files", omit=("groups", "slices", "weight", "fold", "time", "cost_column")
    )
    parser.add_argument(
        "--slices",
        metavar="COLUMN",
        help="a column with each row's category, such as the system that was judged. Each category gets its own "
        "rates, and the categories are compared",
    )
    parser.add_argument(
        "--groups",
        metavar="COLUMN",
        help="a column that groups related rows, such as their prompt. The intervals of the rates allow for the "
        "groups, and slices that share groups are compared in pairs",
    )
    parser.add_argument(
        "--chosen",
        metavar="FILE",
        help="the labelled rows that were not picked at random, such as rows that looked hard. They are not typical, "
        "so they are not used to measure accuracy. "
        "Give a table with their ids in a column 'id', an earlier result's consensus.json, or the word 'all' or "
        "'none'. For rows labelled in a to_label.csv, that file's 'kind' column decides",
    )
    add_flags(parser, GuaranteeSettings, "a guarantee")
    parser.add_argument("--seed", type=int, default=0, help="the seed for every random draw")
    parser.add_result_options()
    flags = parser.parse_intermixed_args(arguments)
    files = settings_from_flags(flags, PanelFlags)
    limits = settings_from_flags(flags, GuaranteeSettings)
    reading, notes = read_and_describe_panel(files)
    request = request_from_flags(flags, terminal.command_line("consensus", *arguments))
    # `mcsx apply` would read a file of true labels as one more member.
    answers = [path for path in files.paths if path not in reading.truth_paths]
    commands = page.Commands(
        add_labels=add_labels_command("consensus", arguments, flags.out),
        apply=apply_command(files, answers, flags.out, "--probabilities"),
    )
    source = replace(ConsensusInput.of(reading, files, notes), commands=commands)
    consensus = run_consensus(source, flags.chosen, flags.seed, request, limits)
    terminal.say("\n\n".join(consensus.findings()) + "\n")
    for table in rates_page.tables(consensus._measured):
        terminal.say(f"{table.title}:\n")
        terminal.show_records(table.rows, _MAX_PRINTED_ROWS, table.numbers)
    terminal.say(page.describe_member_order(consensus) + "\n")
    terminal.show_records(page.member_rows(consensus), _MAX_PRINTED_ROWS, "members.csv", right=(1, 2, 3))
    terminal.show_notes(consensus.notes)
    terminal.say(f"Labels:  {flags.out / 'labels.csv'}")
    show_result_locations(consensus.result, flags.out)
    terminal.say(f"Apply:   {commands.apply}")
    if consensus.to_label:
        terminal.say(f"After you fill in to_label.csv: {commands.add_labels}")
    return guarantee_status(consensus.recommendation)
