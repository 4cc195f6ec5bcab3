"""Define `Consensus`: a consensus's outcome, with its page, its tracked metrics and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Meaning
from mcsx.errors import McsxError, suggestion
from mcsx.jobs.consensus.history import FILE, FORMAT, check_no_labels_are_lost
from mcsx.jobs.consensus.outcome import ConsensusOutcome
from mcsx.jobs.consensus.page import blocks, sentences
from mcsx.readers import panels
from mcsx.recommendation import api as recommendation
from mcsx.results.files import Files, csv_text, json_text, records_text
from mcsx.results.html.page import Page
from mcsx.results.publish import Report, save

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
        """A member's expected counts: a row for each true class, and a column for each answer.

        Parameters
        ----------
        member : str
            Its name.
        """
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
        """Write the files that `mcsx consensus` writes.

        Parameters
        ----------
        folder : str or Path
            The folder; it is made if need be.
        """
        check_no_labels_are_lost(Path(folder).expanduser())
        save(folder, self._files(), self.result)
