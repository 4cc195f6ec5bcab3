"""Define `mcsx.consensus`, and the `Consensus` that it returns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning
from mcsx.components.options import option_values, with_options
from mcsx.errors import McsxError, collecting_notes, listing, suggestion
from mcsx.jobs.consensus import history, labelling
from mcsx.jobs.consensus.history import FILE, FORMAT, check_no_labels_are_lost
from mcsx.jobs.consensus.outcome import ConsensusOutcome, reach_consensus
from mcsx.jobs.consensus.page import blocks, sentences
from mcsx.predictions import Predictions
from mcsx.predictions.panel import Panel
from mcsx.readers import panels
from mcsx.readers.answers import sheets_of
from mcsx.readers.panels import PanelArguments, read_panel
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Sheet
from mcsx.recommendation import api as recommendation
from mcsx.results.files import Files, csv_text, json_text, records_text
from mcsx.results.html.page import Page
from mcsx.results.provenance import fingerprint
from mcsx.results.publish import Progress, Report, Request, publish, record_metrics, save
from mcsx.results.result import Result

if TYPE_CHECKING:
    import pandas as pd

_STORED = (
    "n_random",
    "trust",
    "doubt",
    "is_calibrated",
    "held_out",
    "answers_per_row",
    "independent_members",
    "duplicates",
)
_TABLES = {
    "members": ("member", "answers", "accuracy", "low", "high"),
    "pairs": ("first", "second", "error_correlation", "shared_rows"),
    "disputed": ("id", "known", "panel", "probability_of_known"),
    "to_label": panels.LIST_COLUMNS,
}


@dataclass(repr=False)
class Consensus(ConsensusOutcome, Report):
    """What `consensus` returns. In a notebook it shows its report.

    Attributes
    ----------
    labels, probabilities, classes, ids
        For each row its label, and rows × `classes` probabilities. A known label is kept, with probability one.
    is_known, n_random
        Which rows' truth was given, and how many of them count as a random sample.
    is_calibrated, trust, doubt
        Whether known rows were learned from; each model's share; and without them, why Dawid-Skene was set aside.
    held_out : dict of str to float
        On the random sample: the accuracy of the "consensus", its 95% interval "low" to "high", and that of the "vote".
    members : list of dict
        Each one's accuracy on the rows that it answered, with a 95% interval if there is a random sample.
    answers_per_row, independent_members, pairs
        The answers that a row has, how many independent ones they are worth, and the pairs that err together most.
    duplicates : list of list of str
        Members with the very same answers, which count once.
    disputed : list of dict
        Known labels that the panel strongly disputes.
    to_label, chosen_before
        The rows to label next, each "random" or "chosen"; and the ids of those that were chosen before.
    recommendation : Recommendation
        For new rows of the same members.
    notes, result, panel
        The cautions, what is stored and tracked, and the answers.
    """

    @property
    def chosen(self) -> list[Any]:
        """The ids to give as `chosen` next time: those so far, and those now suggested that are not random."""
        kinds = dict.fromkeys(self.chosen_before, "chosen") | {row["id"]: row["kind"] for row in self.to_label}
        return [key for key, kind in kinds.items() if kind == "chosen"]

    def confusion(self, member: str) -> "pd.DataFrame":
        """Return the named member's expected counts, with a row per true class and a column per answer."""
        import pandas as pd

        if member not in self.panel.names:
            raise McsxError(f"There is no member '{member}'. {suggestion(member, self.panel.names)}")
        own = self.panel.members == self.panel.names.index(member)
        counts = self.probabilities[self.panel.rows[own]].T @ np.eye(len(self.classes))[self.panel.codes[own]]
        return pd.DataFrame(counts, pd.Index(self.classes, name="truth"), pd.Index(self.classes, name="answer"))

    def _columns(self) -> dict[str, Any]:
        columns = {"id": self.ids, "label": self.labels, "probability": self.probabilities.max(axis=1)}
        by_class = zip((f"probability:{label}" for label in self.classes), self.probabilities.T, strict=True)
        return columns | {"known": self.is_known.astype(int)} | dict(by_class)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each row: its label and probabilities, as in labels.csv."""
        import pandas as pd

        return pd.DataFrame(self._columns()).set_index("id")

    def findings(self) -> list[str]:
        """What was found, in sentences."""
        return list(sentences(self))

    def __repr__(self) -> str:
        return "\n".join([*self.findings(), *self.notes])

    def _page(self) -> Page:
        result = self.result
        title = f"Consensus of {result.data['name']}"
        subtitle = (
            f"{len(self.members):,} members, {len(self.labels):,} rows, {self.is_known.sum():,} with a true label."
        )
        return Page(title, subtitle, self.findings(), list(blocks(self)), self.notes, result.command, result.versions)

    def _metrics(self) -> dict[str, tuple[float, Meaning]]:
        accuracy = Meaning("share of rows", "higher")
        return {
            **{f"held_out/{name}": (value, accuracy) for name, value in self.held_out.items()},
            "panel/independent_members": (self.independent_members, Meaning("members", "higher")),
            "panel/known_rows": (float(self.is_known.sum()), Meaning("rows")),
        }

    def _confusion_rows(self) -> list[tuple[Any, ...]]:
        """Only the answers that a member has given, and the truths that they may have met."""
        from scipy.sparse import coo_array, csr_array

        size, classes = len(self.classes), self.classes.tolist()
        counts = coo_array(self.panel.marks.T @ csr_array(self.probabilities.round(4)))
        cells = zip(counts.row.tolist(), counts.col.tolist(), counts.data.round(2).tolist(), strict=True)
        return [
            (self.panel.names[at // size], classes[true], classes[at % size], n) for at, true, n in sorted(cells) if n
        ]

    def _data_files(self, page: Page) -> Files:
        columns = {name: values.tolist() for name, values in self._columns().items()}
        content = {"format": FORMAT, "members": sorted(self.panel.names), "chosen": self.chosen}
        return {
            "labels.csv": csv_text([list(columns), *zip(*columns.values(), strict=True)]),
            "confusion.csv": csv_text([("member", "truth", "answer", "rows"), *self._confusion_rows()]),
            **{f"{name}.csv": records_text(getattr(self, name), columns=own) for name, own in _TABLES.items()},
            FILE: json_text(content | {name: getattr(self, name) for name in _STORED}),
            recommendation.FILE: self.recommendation.to_json(),
        }

    def save(self, folder: str | Path) -> None:
        """Write the files that `mcsx consensus` writes into `folder`, which is created if necessary."""
        check_no_labels_are_lost(Path(folder).expanduser())
        save(folder, self._files(), self.result)


def consensus(
    p: Any,
    *,
    chosen: Collection[Any] | Consensus | Path | str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    tracking: bool | Mapping[str, Any] = False,
    **options: Any,
) -> Consensus:
    """A label for every row from a panel of judges, annotators or rules, with few true labels or none.

    Parameters
    ----------
    p : Predictions, DataFrame, path, or list of frames and paths
        The members' labels, with None or NaN wherever the truth is unknown. A long table is read sparsely. Filled-in
        lists of rows to label may follow it.
    chosen : collection of ids, mask, table, Consensus, "all" or "none", optional
        The known rows that were picked on purpose, or the earlier result that picked them. A table, or its path, has
        their ids in the column "id", as `to_label` has. The other known rows are taken as a random sample. By default,
        those that results in or beside `out` suggested. Rows without ids are counted from 0; a frame's have its index.
    seed : int, default 0
        Decides every draw.
    out : str or Path, optional
        A folder for the files that `mcsx consensus` writes.
    tracking : bool or dict, default False
        Log it to MLflow; a dict may give "uri" and "experiment".
    **options
        For reading a table, as for `read_predictions`.

    Returns
    -------
    Consensus
        The labels, their probabilities, and how far to trust them.

    Examples
    --------
    >>> answers = {"a": ["cat", "dog", "dog"], "b": ["cat", "dog", None], "c": ["dog", "dog", "dog"]}
    >>> p = mcsx.Predictions.from_labels(answers, [None, None, "cat"], classes=["cat", "dog"])
    >>> mcsx.consensus(p).labels.tolist()
    ['cat', 'dog', 'cat']
    """
    tables = p if isinstance(p, list) else [p]
    if tables and all(isinstance(table, str | Path) or hasattr(table, "columns") for table in tables):
        source = _read(tables, options)
    elif options:
        raise McsxError(f"'{next(iter(options))}' is no argument here: options for reading go with a table.")
    elif not isinstance(p, Predictions):
        raise McsxError(
            f"Give a data frame, a path or Predictions, not {type(p).__name__}. From an array, build them with "
            "Predictions.from_labels(labels, y, classes=classes), where y may be None."
        )
    else:
        source = Source(Panel.of(p), "predictions", p.reading.get("abstain"), [])
    picked = chosen.chosen if isinstance(chosen, Consensus) else chosen
    return run_consensus(source, picked, seed, Request.from_python(out, tracking))


@dataclass(frozen=True)
class Source:
    """The answers, and how they were read."""

    panel: Panel
    label: str
    abstain: list[str] | None
    notes: list[str]
    files: PredictionSettings | None = None
    lists: list[panels.FilledList] = field(default_factory=list)

    @cached_property
    def fingerprint(self) -> str:
        """Of the answers alone."""
        panel = self.panel
        return fingerprint(panel.rows, panel.members, panel.classes[panel.codes].astype(str), panel.names)


def _read(tables: list[Any], options: dict[str, Any]) -> Source:
    """Paths and data frames."""
    frames = {place: table for place, table in enumerate(tables) if hasattr(table, "columns")}
    paths = [
        (f"DataFrame {place + 1}" if place else "the DataFrame") if place in frames else table
        for place, table in enumerate(tables)
    ]
    files = with_options(PanelArguments, path=paths if len(paths) > 1 else paths[0], **options)
    index = getattr(frames.get(0), "index", None)
    ids = index.to_numpy() if index is not None and index.is_unique and index.nlevels == 1 else None
    with collecting_notes() as notes:
        if frames:
            sheets = [
                Sheet.of_frame(frames[place], replace(files, path=path)) if place in frames else Sheet.read(path, files)
                for place, path in enumerate(files.paths)
            ]
        else:
            sheets = sheets_of(files)
        panel, _, lists = read_panel(sheets, files, ids)
    return Source(panel, files.label(), files.listed("abstain") or None, notes, files, lists=lists)


def run_consensus(
    source: Source, chosen: Collection[Any] | Path | str | None, seed: int, request: Request
) -> Consensus:
    """Check the panel and its labels, reach the consensus and publish it."""
    panel = source.panel
    if len(np.unique(panel.members)) < 2:
        raise McsxError(f"A consensus needs answers from two members. Here they are: {listing(panel.names)}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise McsxError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    folder = request.out
    if folder:
        history.check_no_labels_are_lost(folder)
    with collecting_notes() as doubts:
        if source.abstain not in ([], ["none"]):
            labelling.check_unknown_is_no_class(panel)
            labelling.check_silence_is_no_class(panel)
        history.check_lists_fit(panel, source.fingerprint, source.lists)
        earlier = history.earlier_results(panel, folder) if folder else {}
        history.point_out_unused_labels(panel, earlier)
        is_random, is_chosen = panels.labelled_rows(panel, source.lists)
        if chosen is None:
            is_chosen |= history.suggested_earlier(panel, earlier, is_random | is_chosen)
        else:
            is_chosen |= labelling.chosen_rows(panel, chosen) & ~is_random

    def work(result: Result, progress: Progress) -> Consensus:
        outcome = reach_consensus(panel, is_chosen, seed, source.abstain, result)
        report = Consensus(**vars(outcome))
        record_metrics(result, report._metrics())
        return report

    n_rows, n_members, n_classes = panel.shape
    return publish(
        work,
        request,
        kind="consensus",
        name=f"consensus of {source.label}",
        config={
            "consensus": {"seed": seed, "chosen": int(is_chosen.sum())},
            "input": option_values(source.files) if source.files else {},
        },
        data={
            "name": source.label,
            "rows": n_rows,
            "members": n_members,
            "classes": n_classes,
            "fingerprint": source.fingerprint,
        },
        notes=[*source.notes, *doubts],
        inputs=source.files.paths if source.files else [],
    )
