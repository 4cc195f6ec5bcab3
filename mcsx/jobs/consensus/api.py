"""`mcsx.consensus`, and the one path from a panel to its stored result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components.options import option_values, with_options
from mcsx.errors import McsxError, collecting_notes, listing
from mcsx.jobs.consensus import history, labelling
from mcsx.jobs.consensus.outcome import reach_consensus
from mcsx.jobs.consensus.report import Consensus
from mcsx.predictions import Predictions
from mcsx.predictions.panel import Panel
from mcsx.readers import panels
from mcsx.readers.answers import sheets_of
from mcsx.readers.panels import PanelArguments, read_panel
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Sheet
from mcsx.results.provenance import fingerprint
from mcsx.results.publish import Progress, Request, publish, record_metrics
from mcsx.results.result import Result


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
