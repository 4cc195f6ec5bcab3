"""Define `mcsx.consensus`, and the `Consensus` that it returns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning
from mcsx.components.options import build_settings, option_values
from mcsx.errors import McsxError, collecting_notes, listing, suggestion
from mcsx.jobs.consensus import history, labelling, rates_page
from mcsx.jobs.consensus.history import FILE, FORMAT, check_no_labels_are_lost
from mcsx.jobs.consensus.outcome import ConsensusOutcome, compute_outcome
from mcsx.jobs.consensus.page import Commands, blocks, guarantee_findings, sentences
from mcsx.jobs.consensus.rates import RateDesign
from mcsx.jobs.guarantee import page as guarantee_page
from mcsx.jobs.guarantee.calibration import GuaranteeSettings
from mcsx.jobs.label_lists import with_context
from mcsx.predictions import Predictions
from mcsx.predictions.frames import index_ids
from mcsx.predictions.normalising import Normalise
from mcsx.predictions.panel import Panel
from mcsx.predictions.ratings import rounded_with_ratings
from mcsx.readers import panels
from mcsx.readers.answers import name_frames, read_sheets
from mcsx.readers.open_answers import normalise_option
from mcsx.readers.panels import PanelArguments, PanelReading, read_panel
from mcsx.readers.settings import PredictionSettings
from mcsx.recommendation import api as recommendation
from mcsx.recommendation.observing import with_baseline
from mcsx.results.files import Files, csv_text, json_text, records_text
from mcsx.results.html.page import Page
from mcsx.results.large_csv import large_csv
from mcsx.results.provenance import fingerprint
from mcsx.results.publish import Progress, Report, Request, publish, record_metrics, save
from mcsx.results.result import Result

if TYPE_CHECKING:
    import pandas as pd

# The attributes of a `Consensus` that are saved in consensus.json.
_JSON_ATTRIBUTES = (
    "n_random",
    "trust",
    "doubt",
    "is_calibrated",
    "held_out",
    "answers_per_row",
    "independent_members",
    "duplicates",
    "families",
    "alpha",
)
# The attributes of a `Consensus` that are saved as CSV files, and the columns of each file.
_CSV_COLUMNS = {
    "members": ("member", "answers", "accuracy", "low", "high", "chance", "near_chance"),
    "pairs": ("first", "second", "error_correlation", "shared_rows", "clear"),
    "disputed": ("id", "known", "panel", "probability_of_known"),
    "to_label": panels.LIST_COLUMNS,
}


@dataclass(repr=False)
class Consensus(ConsensusOutcome, Report):
    """The result of `mcsx.consensus`: a label for every row, and an assessment of the labels and the members.

    In a notebook, it displays as its report.

    Attributes
    ----------
    labels : ndarray of shape (rows,)
        The consensus label of each row. A row that was given a true label keeps it.
    probabilities : ndarray of shape (rows, classes)
        Each row's class probabilities. A true label has probability one.
    classes, ids : ndarray
        The class of each column of `probabilities`, and the id of each row. For open answers, `classes` is empty, and
        `panel.answers` holds the text of each row's columns. The first column is for a true answer that nobody gave.
    is_known : ndarray of bool, shape (rows,)
        Whether each row was given a true label.
    n_random : int
        The number of labelled rows that count as a random sample. Accuracy is measured on these rows.
    is_calibrated : bool
        Whether there were enough true labels for the consensus to learn from them.
    trust : dict of str to float
        The weight of each model, such as "vote" or "dawid_skene", in the mixture that makes the consensus.
    doubt : str or None
        If there were too few true labels and the plain vote was used instead of the Dawid-Skene model, the reason.
    held_out : dict of str to float
        Accuracies on the random sample: "consensus", with its 95% interval from "low" to "high", and "vote" for the
        plain majority vote. It is empty if there is no random sample.
    members : list of dict
        Each member's estimated accuracy on the rows that it answered, with a 95% interval if there is a random sample.
        Without one, "accuracy" is only the member's agreement with the consensus. "chance" is the score that guessing
        would get, and "near_chance" is 1 if the member does little better.
    answers_per_row, independent_members : float
        The mean number of answers per row, and the equivalent number of independent answers.
    pairs : list of dict
        The pairs of members whose errors are most correlated. "clear" is 0 if the correlation may be chance.
    duplicates : list of list of str
        The groups of members that give identical answers. Each group counts as one member.
    families : list of list of str
        The groups of members that are near-copies of one another. Each group shares one vote.
    disputed : list of dict
        The labelled rows for which the consensus prefers another class to the given true label, most doubtful first.
    to_label : list of dict
        The rows to label next. Each has an "id", and a "kind": "random", or "chosen" because its label is uncertain.
        As in `disputed`, each also has the row's text and the members' "answers".
    chosen_before : list
        The ids of the rows that had already been chosen on purpose, rather than at random, before this consensus.
    recommendation : Recommendation
        The fitted rule, which labels new rows that the same members have answered.
    guarantee : GuaranteeOutcome or None
        If a guarantee was asked for: `guarantee.as_dict()` says how the recommendation does under it.
    is_deferred : ndarray of bool, or None
        If a guarantee was asked for: the unlabelled rows that it does not cover, and that a person should label.
    notes : list of str
        The warnings that were raised while the consensus was computed.
    result : Result
        The configuration and metrics that are saved and tracked.
    panel : Panel
        The members' answers and the given true labels.
    """

    _commands = Commands()

    @property
    def rates(self) -> dict[Any, dict[str, float]]:
        """Return each class's estimated share of the rows: "estimate", with its 95% interval from "low" to "high".

        All three are NaN unless some rows were labelled at random.
        """
        return self._measured.rates

    @property
    def mean(self) -> dict[str, float] | None:
        """Return the estimated mean rating in the same form as a rate, or None without `ordinal=True`."""
        return self._measured.mean

    @property
    def estimates(self) -> list[dict[str, Any]]:
        """Return the rates and the mean rating, of all rows and of each slice, as in rates.csv."""
        return list(self._measured.estimates)

    @property
    def differences(self) -> list[dict[str, Any]]:
        """Return the differences between slices, as in differences.csv. The intervals hold together at 95%."""
        return list(self._measured.differences)

    @property
    def judges(self) -> list[dict[str, Any]]:
        """Return each member's mean rating, bias and rank correlation, as in judges.csv, if `ordinal=True`."""
        return list(self._measured.judges)

    @property
    def alpha(self) -> float:
        """Return Krippendorff's alpha of the members' answers: ordinal with `ordinal=True`, and otherwise nominal."""
        return self._measured.alpha

    @property
    def chosen(self) -> list[Any]:
        """Return the ids of the rows that you or mcsx picked for labelling for a reason, and not at random.

        They are the rows picked before this consensus, plus the uncertain rows that `to_label` now suggests. Pass them
        as `chosen` to the next call of `mcsx.consensus`, which then leaves them out when it measures accuracy.
        """
        kinds = dict.fromkeys(self.chosen_before, "chosen") | {row["id"]: row["kind"] for row in self.to_label}
        return [key for key, kind in kinds.items() if kind == "chosen"]

    def confusion(self, member: str) -> "pd.DataFrame":
        """Return the named member's estimated confusion matrix, with a row per true class and a column per answer.

        The counts can be fractional, because an unlabelled row is divided among the classes by its probabilities.
        """
        import pandas as pd

        if self.panel.open:
            raise McsxError("Open answers have no classes, so there is no confusion matrix.")
        if member not in self.panel.names:
            raise McsxError(f"There is no member '{member}'. {suggestion(member, self.panel.names)}")
        is_by_member = self.panel.members == self.panel.names.index(member)
        one_hot_answers = np.eye(len(self.classes))[self.panel.codes[is_by_member]]
        counts = self.probabilities[self.panel.rows[is_by_member]].T @ one_hot_answers
        return pd.DataFrame(counts, pd.Index(self.classes, name="truth"), pd.Index(self.classes, name="answer"))

    def _label_columns(self) -> dict[str, Any]:
        # Under a limit on the recall, a row's label may not be its most probable class.
        codes = self.probabilities.argmax(axis=1)
        if self.guarantee or self.panel.open:
            codes = (self.labels[:, None] == (self.panel.answers if self.panel.open else self.classes)).argmax(axis=1)
        probability = self.probabilities[np.arange(len(self.ids)), codes]
        if self.panel.open:
            probability[~self.labels.astype(bool)] = np.nan
        columns = {
            "id": self.ids,
            "label": self.labels,
            "probability": probability,
            "known": self.is_known.astype(int),
        }
        if self.is_deferred is not None:
            columns["deferred"] = self.is_deferred.astype(int)
        for code, label in enumerate(self.classes):
            columns[f"probability:{label}"] = self.probabilities[:, code]
        return columns

    def to_frame(self) -> "pd.DataFrame":
        """Return every row's label and class probabilities as a data frame, indexed by id, as in labels.csv."""
        import pandas as pd

        return pd.DataFrame(self._label_columns()).set_index("id")

    def findings(self) -> list[str]:
        """Return the main findings as text, as `mcsx consensus` prints them."""
        return [*guarantee_findings(self), *sentences(self)]

    def __repr__(self) -> str:
        return "\n".join([*self.findings(), *self.notes])

    def _page(self) -> Page:
        result = self.result
        title = f"Consensus of {result.data['name']}"
        subtitle = (
            f"{len(self.members):,} members, {len(self.labels):,} rows, {self.is_known.sum():,} with a true label."
        )
        sections = [*guarantee_page.blocks(self.guarantee), *blocks(self, self._commands)]
        return Page(title, subtitle, self.findings(), sections, self.notes, result.command, result.versions)

    def _metrics(self) -> dict[str, tuple[float, Meaning]]:
        accuracy = Meaning("share of rows", "higher")
        return {
            **{f"held_out/{name}": (value, accuracy) for name, value in self.held_out.items()},
            "panel/independent_members": (self.independent_members, Meaning("members", "higher")),
            "panel/known_rows": (float(self.is_known.sum()), Meaning("rows")),
            **rates_page.metrics(self._measured),
            **guarantee_page.metrics(self.guarantee),
        }

    def _labels_csv(self) -> bytes:
        columns = self._label_columns()
        if self.panel.open:
            return csv_text([list(columns), *zip(*columns.values(), strict=True)]).encode()
        rows = np.arange(len(self.ids))
        labels = [(columns[name].tolist(), rows) for name in list(columns)[: -len(self.classes)]]
        return large_csv(list(columns), labels, self.probabilities)

    def _confusion_csv(self) -> bytes:
        """Format each member's expected count of each true class and answer as CSV, leaving out zero counts."""
        from scipy.sparse import csr_array

        counts = csr_array(self.panel.marks.T @ csr_array(self.probabilities.round(4))).sorted_indices()
        counts.data = counts.data.round(2)
        counts.eliminate_zeros()
        cells = counts.tocoo()
        classes = self.classes.tolist()
        members, answers = np.divmod(cells.row, len(classes))
        labels = [(list(self.panel.names), members), (classes, cells.col), (classes, answers)]
        return large_csv(("member", "truth", "answer", "rows"), labels, cells.data[:, None])

    def _data_files(self, page: Page) -> Files:
        content = {"format": FORMAT, "members": sorted(self.panel.names), "chosen": self.chosen}
        tables = {f"{name}.csv": records_text(getattr(self, name), columns=keys) for name, keys in _CSV_COLUMNS.items()}
        return {
            "labels.csv": self._labels_csv(),
            **({} if self.panel.open else {"confusion.csv": self._confusion_csv()}),
            **tables,
            **rates_page.files(self._measured),
            **guarantee_page.files(self.guarantee),
            FILE: json_text(content | {name: getattr(self, name) for name in _JSON_ATTRIBUTES}),
            recommendation.FILE: self.recommendation.to_json(),
        }

    def _check_folder(self, folder: Path) -> None:
        check_no_labels_are_lost(folder)

    def save(self, folder: str | Path) -> None:
        """Write the files that `mcsx consensus` writes into `folder`, which is created if necessary."""
        save(folder, self._files(), self.result, check=self._check_folder)


def consensus(
    p: Any,
    *,
    chosen: Collection[Any] | Consensus | Path | str | None = None,
    ordinal: bool = False,
    max_error: float | None = None,
    min_recall: float | None = None,
    confidence: float = 0.9,
    seed: int = 0,
    out: str | Path | None = None,
    tracking: bool | Mapping[str, Any] = False,
    **options: Any,
) -> Consensus:
    """Estimate every row's label from the answers of several judges, annotators or rules, with few true labels or none.

    Parameters
    ----------
    p : Predictions, DataFrame, path, or list of frames and paths
        The members' answers, and any true labels. Use None or NaN where a true label is unknown. A long table, which
        has one line per answer, is stored sparsely. In a list, the answers may be followed by `to_label` tables from
        earlier results, with their "label" column filled in.
    chosen : collection of ids, mask, table, Consensus, "all" or "none", optional
        The labelled rows that you or mcsx picked for a reason, such as disagreement, or the earlier result that
        suggested them. They are not typical rows, so accuracy is measured only on the other labelled rows. A table, or
        its path, must have the ids in a column "id", as `to_label` does. The path of an earlier result's
        consensus.json also works. Rows without ids use a data frame's index, or are numbered from 0.
    ordinal : bool, default False
        Whether the answers and true labels are ordered ratings, which may be fractional. The result then has their
        `mean`, and each row's label is a whole number. If a table's ratings are words, list them from lowest to
        highest in `classes`.
    max_error, min_recall, confidence : float, optional
        Give the saved rule a guarantee, as in `audit`. Only the rows that were labelled at random are used for it. If
        they are too few, the rule defers every row, and `to_label` lists more.
    seed : int, default 0
        The seed for every random draw.
    out : str or Path, optional
        A folder in which to save the same files that `mcsx consensus` writes.
    tracking : bool or dict, default False
        Whether to log the result to MLflow. A dict may set the "uri" and the "experiment".
    **options
        Options for reading a table, as in `read_predictions`. `slices` names a column, such as the system that was
        judged, whose values each get their own rates. `groups` names a column, such as the prompt, whose rows depend on
        one another. `Predictions` carry their own slices and groups.

    Returns
    -------
    Consensus
        The labels, their probabilities, and estimates of how accurate the labels and the members are.

    Examples
    --------
    >>> answers = {"a": ["cat", "dog", "dog"], "b": ["cat", "dog", None], "c": ["dog", "dog", "dog"]}
    >>> p = mcsx.Predictions.from_labels(answers, [None, None, "cat"], classes=["cat", "dog"])
    >>> mcsx.consensus(p).labels.tolist()
    ['cat', 'dog', 'cat']
    """
    tables = p if isinstance(p, list) else [p]
    if tables and all(isinstance(table, str | Path) or hasattr(table, "columns") for table in tables):
        source = _read_tables(tables, {**options, "ordinal": ordinal})
    elif options:
        raise McsxError(
            f"consensus() cannot use the argument '{next(iter(options))}' here. Remove it: extra arguments say how to "
            "read a table, so they apply only when the input is a data frame or a path."
        )
    elif not isinstance(p, Predictions):
        raise McsxError(
            f"consensus() needs a data frame, a path or Predictions, but got {type(p).__name__}. To convert an array, "
            "use Predictions.from_labels(labels, y, classes=classes), where y may be None."
        )
    else:
        panel, ratings = rounded_with_ratings(Panel.of(p)) if ordinal else (Panel.of(p), None)
        source = ConsensusInput(
            panel,
            "predictions",
            p.reading.get("abstain"),
            [],
            layout=p.reading.get("layout"),
            positive=p.reading.get("positive"),
            normalise=p.reading.get("normalise"),
            design=RateDesign(p.groups, p.slices, ratings),
        )
    if isinstance(chosen, Consensus):
        chosen = chosen.chosen
    limits = build_settings(GuaranteeSettings, max_error=max_error, min_recall=min_recall, confidence=confidence)
    if (promise := limits.promise()) and isinstance(p, Predictions):
        promise.check_rows(p)
    return run_consensus(source, chosen, seed, Request.from_python(out, tracking), limits)


@dataclass(frozen=True)
class ConsensusInput:
    """The input of a consensus: the members' answers, how they were read, and any filled-in to_label.csv files."""

    panel: Panel
    label: str
    abstain: list[str] | None
    notes: list[str]
    files: PredictionSettings | None = None
    lists: list[panels.FilledList] = field(default_factory=list)
    layout: dict[str, list[str]] | None = None
    texts: dict[str, np.ndarray] = field(default_factory=dict)
    commands: Commands = field(default_factory=Commands)
    positive: str | None = None
    normalise: Normalise | None = None
    design: RateDesign = field(default_factory=RateDesign)

    @classmethod
    def of(cls, reading: PanelReading, files: PredictionSettings, notes: list[str]) -> "ConsensusInput":
        return cls(
            reading.panel,
            files.label(),
            files.listed("abstain") or None,
            notes,
            files,
            reading.lists,
            reading.layout,
            reading.texts,
            design=RateDesign(**reading.categories, ratings=reading.ratings),
        )

    @property
    def reading(self) -> dict[str, Any]:
        """The fields of the recommendation that say how to read new files."""
        normalise = normalise_option(self.files) if self.files and self.panel.open else self.normalise
        layout = {**(self.layout or {}), "ratings": []} if self.design.ratings else self.layout
        return {"abstain": self.abstain, "layout": layout, "normalise": normalise}

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the members' names and answers. It does not change when true labels are added."""
        panel = self.panel
        answers = panel.classes[panel.codes] if panel.answers is None else panel.answers[panel.rows, panel.codes]
        return fingerprint(panel.rows, panel.members, answers.astype(str), panel.names)


def _read_tables(tables: list[Any], options: dict[str, Any]) -> ConsensusInput:
    path, frames = name_frames(tables)
    files = build_settings(PanelArguments, path=path, **options)
    with collecting_notes() as notes:
        reading = read_panel(read_sheets(files, frames=frames), files, index_ids(tables[0]))
    return ConsensusInput.of(reading, files, notes)


def run_consensus(
    source: ConsensusInput,
    chosen: Collection[Any] | Path | str | None,
    seed: int,
    request: Request,
    limits: GuaranteeSettings,
) -> Consensus:
    """Check the answers and true labels, compute the consensus, and save and log the result as `request` asks.

    `chosen` gives the rows that were picked for labelling on purpose, not at random.
    """
    panel = source.panel
    if len(np.unique(panel.members)) < 2:
        raise McsxError(
            "A consensus needs answers from at least two members, but fewer than two gave any. The members that were "
            f"read are: {listing(panel.names)}."
        )
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise McsxError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    folder = request.out
    if folder:
        history.check_no_labels_are_lost(folder)
    with collecting_notes() as notes:
        if promise := limits.promise():
            promise.check_answers(panel.open)
            if source.design.groups is not None:
                raise McsxError(
                    f"{promise.flag} cannot be used in a consensus of grouped rows, because a consensus's guarantee "
                    "treats its rows as independent. Audit the labelled rows instead, or keep one random row of each "
                    "group."
                )
            promise = promise.for_classes(panel.classes, source.files.positive if source.files else source.positive)
        if source.abstain not in ([], ["none"]) and not panel.open:
            labelling.check_label_placeholders(panel, source.design.ratings)
            if not source.files or len(source.files.listed("classes")) < 2:
                labelling.check_answer_placeholders(panel)
        history.warn_of_mismatched_lists(panel, source.fingerprint, source.lists)
        earlier = history.earlier_results(panel, folder) if folder else {}
        history.warn_of_unused_labels(panel, earlier)
        is_random, is_chosen = panels.labelled_rows(panel, source.lists)
        if chosen is None:
            history.warn_of_rows_chosen_earlier(panel, earlier, is_random | is_chosen)
        else:
            is_chosen |= labelling.chosen_rows(panel, chosen) & ~is_random

    def compute(result: Result, progress: Progress) -> Consensus:
        outcome = compute_outcome(panel, is_chosen, seed, source.reading, result, source.design, promise)
        report = Consensus(**vars(outcome))
        report.to_label = with_context(outcome.to_label, panel, source.texts)
        report.disputed = with_context(outcome.disputed, panel, source.texts)
        # A guaranteed rule is fitted on fewer rows than the consensus whose accuracy was measured.
        accuracy = None if promise else outcome.held_out.get("consensus")
        report.recommendation = with_baseline(report.recommendation, panel, accuracy, outcome.n_random)
        report._commands = source.commands
        record_metrics(result, report._metrics())
        return report

    n_rows, n_members, n_classes = panel.shape
    chosen_files = [Path(chosen)] if isinstance(chosen, str | Path) else []
    return publish(
        compute,
        request,
        kind="consensus",
        name=f"consensus of {source.label}",
        config={
            "consensus": {"seed": seed, "chosen": int(is_chosen.sum()), **(option_values(limits) if promise else {})},
            "input": option_values(source.files) if source.files else {},
        },
        data={
            "name": source.label,
            "rows": n_rows,
            "members": n_members,
            "classes": 0 if panel.open else n_classes,
            "fingerprint": source.fingerprint,
        },
        notes=[*source.notes, *notes],
        inputs=[*(source.files.paths if source.files else []), *chosen_files],
    )
