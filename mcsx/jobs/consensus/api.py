"""`mcsx.consensus`, and the one path from a panel to its stored result."""

import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.options import option_values, with_options
from mcsx.components.registry import build
from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.jobs.consensus import history, labelling
from mcsx.jobs.consensus.outcome import Consensus
from mcsx.maths.diversity.dependence import independent_members, moving_together
from mcsx.maths.pooling.consensus import Evidence, dealt_folds
from mcsx.maths.stats.prediction_powered import exact_interval, member_accuracies
from mcsx.maths.stats.reproducibility import one_thread
from mcsx.predictions import Predictions
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers import label_lists
from mcsx.readers.answers import sheets_of
from mcsx.readers.panels import PanelArguments, read_panel
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Sheet
from mcsx.recommendation.rule import Recommendation
from mcsx.results.configs import redacted_config
from mcsx.results.provenance import fingerprint, versions
from mcsx.results.publish import TrackingSettings, recording, section, silent
from mcsx.results.result import Result

# A known label is disputed where, without it, the panel gives it less than this.
_DISPUTED = 0.05
_MOST_PAIRS = 10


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
    return run_consensus(source, picked, seed, out, section(TrackingSettings, tracking))


@dataclass(frozen=True)
class Source:
    """The answers, and how they were read."""

    panel: Panel
    label: str
    abstain: list[str] | None
    notes: list[str]
    files: PredictionSettings | None = None
    command: str = ""
    lists: list[label_lists.FilledList] = field(default_factory=list)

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
    source: Source,
    chosen: Collection[Any] | Path | str | None,
    seed: int,
    out: str | Path | None,
    tracking: TrackingSettings,
) -> Consensus:
    panel = source.panel
    if len(np.unique(panel.members)) < 2:
        raise McsxError(f"A consensus needs answers from two members. Here they are: {listing(panel.names)}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise McsxError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    folder, inputs = Path(out).expanduser() if out else None, source.files.paths if source.files else []
    if folder:
        history.check_no_labels_are_lost(folder)
    with collecting_notes() as doubts:
        if source.abstain not in ([], ["none"]):
            labelling.check_unknown_is_no_class(panel)
            labelling.check_silence_is_no_class(panel)
        history.check_lists_fit(panel, source.fingerprint, source.lists)
        earlier = history.earlier_results(panel, folder) if folder else {}
        history.point_out_unused_labels(panel, earlier)
        is_random, is_chosen = label_lists.labelled_rows(panel, source.lists)
        if chosen is None:
            is_chosen |= history.suggested_earlier(panel, earlier, is_random | is_chosen)
        else:
            is_chosen |= labelling.chosen_rows(panel, chosen) & ~is_random
    config = {
        "consensus": {"seed": seed, "chosen": int(is_chosen.sum())},
        "input": option_values(source.files) if source.files else {},
        "tracking": option_values(tracking),
        "out": folder and str(folder),
    }
    data = dict(zip(("rows", "members", "classes"), panel.shape, strict=True))
    data = {"name": source.label, **data, "fingerprint": source.fingerprint}  # type: ignore[dict-item]
    stored = redacted_config(config), versions(), data
    result = Result("consensus", uuid.uuid4().hex, f"consensus of {source.label}", "consensus", source.command, *stored)
    with recording(result, config, lambda: found._attachments(), silent, inputs=inputs):
        with collecting_notes() as notes:
            found = _reached(source, is_chosen, seed, result)
        found.notes = result.notes = [*source.notes, *doubts, *notes]
        found._fill()
    return found


def _cross_fitted(evidence: Evidence, known: np.ndarray, unaided: np.ndarray, seed: int) -> np.ndarray:
    """Each known row's probabilities from a fit without it, and each other row's from all those fits."""
    folds = dealt_folds(evidence.panel.truth[known], seed)
    probabilities, own = np.zeros_like(unaided), np.empty((len(known), unaided.shape[1]))
    for rows, held_out in folds:
        fitted = evidence.with_truth(evidence.panel.take_rows(known[rows])).probabilities(evidence.panel)
        probabilities += fitted / len(folds)
        own[held_out] = fitted[known[held_out]]
    probabilities[known] = own
    return probabilities


def _held_out(panel: Panel, probabilities: np.ndarray, sampled: np.ndarray) -> dict[str, float]:
    """On the random sample. A tied vote is right by its share of the tie."""
    if not sampled.any():
        return {}
    truth, votes = panel.truth[sampled], panel.votes()[sampled]
    tied = votes == votes.max(axis=1, keepdims=True)
    right = int(np.count_nonzero(probabilities[sampled].argmax(axis=1) == truth))
    low, high = exact_interval(right, len(truth))
    vote = float(np.mean(tied[np.arange(len(truth)), truth] / tied.sum(axis=1)))
    return {"consensus": right / len(truth), "low": low, "high": high, "vote": vote}


def _disputed(panel: Panel, probabilities: np.ndarray, known: np.ndarray) -> list[dict[str, Any]]:
    ids, classes = row_ids(panel).tolist(), panel.classes.tolist()
    given = probabilities[known, panel.truth[known]]
    return [
        {"id": ids[row], "known": classes[panel.truth[row]], "panel": classes[probabilities[row].argmax()]}
        | {"probability_of_known": float(share)}
        for share, row in sorted(zip(given, known, strict=True))
        if share < _DISPUTED and probabilities[row].max() > 0.8
    ]


def _reached(source: Source, is_chosen: np.ndarray, seed: int, result: Result) -> Consensus:
    panel = source.panel
    known = np.flatnonzero(panel.truth >= 0)
    with one_thread():
        evidence = Evidence(panel, seed)
        mixture = evidence.mixture(known)
        probabilities = mixture.probabilities(panel)
        held_out = (
            _cross_fitted(evidence, known, probabilities, seed) if evidence.can_learn(known) else probabilities.copy()
        )
    sampled = labelling.random_sample(panel, is_chosen, probabilities)
    probabilities[known] = np.eye(len(panel.classes))[panel.truth[known]]
    if silent_rows := np.count_nonzero(np.bincount(panel.rows, minlength=len(panel.truth))[panel.truth < 0] == 0):
        warn(f"No member answers {silent_rows:,} of the rows, which get the class that is likeliest beforehand.")
    drawn, answers = evidence.drawn_truth(probabilities), np.bincount(panel.members, minlength=len(panel.names))
    # Known rows show a mistake that most members share; the panel's own guesses cannot.
    on_sample = sampled.sum() >= labelling.ENOUGH_RANDOM / 2 and len(panel.rows) > 0.5 * np.prod(panel.shape[:2])
    judged = evidence.panel.take_rows(np.flatnonzero(sampled)) if on_sample else evidence.panel
    _, worth = independent_members(judged, judged.truth if on_sample else drawn)
    per_row = len(panel.rows) / len(np.unique(panel.rows))
    combiner = build(Combiner, "consensus", seed=seed)
    combiner.parts = mixture.parts()  # type: ignore[attr-defined]
    return Consensus(
        labels=panel.classes[probabilities.argmax(axis=1)],
        probabilities=probabilities,
        classes=panel.classes,
        ids=row_ids(panel),
        is_known=panel.truth >= 0,
        n_random=int(sampled.sum()),
        trust=mixture.shares,
        doubt=None if evidence.can_learn(known) else evidence.doubt,
        is_calibrated=evidence.can_learn(known),
        held_out=_held_out(panel, held_out, sampled),
        members=[
            {"member": name, "answers": int(count), "accuracy": own.estimate, "low": own.low, "high": own.high}
            for name, count, own in zip(panel.names, answers, member_accuracies(panel, held_out, sampled), strict=True)
        ],
        answers_per_row=per_row,
        independent_members=min(worth, per_row),
        duplicates=[[panel.names[member] for member in group] for group in evidence.duplicates],
        pairs=moving_together(evidence.panel, drawn)[:_MOST_PAIRS],
        disputed=_disputed(panel, held_out, known),
        to_label=labelling.next_rows(panel, probabilities, int(sampled.sum()), seed),
        chosen_before=row_ids(panel)[is_chosen].tolist(),
        recommendation=Recommendation(
            panel.names, np.ones(len(panel.names)), panel.classes, combiner, abstain=source.abstain
        ),
        notes=[],
        result=result,
        panel=panel,
    )
