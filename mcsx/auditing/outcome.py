"""An audit's result: its numbers, its sentences, its page and its files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.auditing import recommendation
from mcsx.components import Meaning
from mcsx.errors import McsxError, listing
from mcsx.files.results import Band, Result
from mcsx.files.writing import json_text, records_text
from mcsx.measures.estimation import InformationEstimate
from mcsx.measures.losses import Objective
from mcsx.report.charts import Bars, Figure, Line, Lines, Listing, clustered_map
from mcsx.report.page import Page

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
_MOST_BARS = 30
_OBJECTIVE_WORDS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log-loss (bits)",
}


@dataclass(repr=False)
class Audit:
    """What `audit` returns. In a notebook it shows its report.

    Attributes
    ----------
    objective, n_rows
        What was optimised, and on how many rows.
    selected, selector, combiner
        The best ensemble found.
    best_single : str
        The best member alone.
    held_out, scores : dict of str to float
        Nested cross-validation's accuracies, and the same by the objective.
    gain : dict of str to float
        The ensemble's lead over the best single member, with its 95% interval.
    by_size : dict of int to float
        The held-out score with more or fewer members.
    members, duplicates, redundancy
        Each member's record, the groups of copies, and each pair's mutual information.
    information, combiners
        What the members know, and what each combiner loses of it.
    recommendation : Recommendation
        The ensemble, or else `best_single`.
    notes : list of str
        The cautions.
    result : Result
        What is stored and tracked.
    """

    objective: Objective
    n_rows: int
    duplicates: list[list[str]]
    selected: list[str]
    selector: str
    combiner: str
    best_single: str
    held_out: dict[str, float]
    scores: dict[str, float]
    gain: dict[str, float]
    information: InformationEstimate
    combiners: list[dict[str, Any]]
    by_size: dict[int, float]
    members: list[dict[str, Any]]
    redundancy: tuple[np.ndarray, tuple[str, ...]]
    recommendation: recommendation.Recommendation
    notes: list[str]
    result: Result = field(init=False)

    @property
    def use_ensemble(self) -> bool:
        """Whether the ensemble is recommended, rather than the best single member."""
        return self.gain["low"] > 0

    @property
    def reasons(self) -> dict[str, str]:
        """Why each member that is not selected was left out."""
        return {record["member"]: record["reason"] for record in self.members if record["reason"]}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each member."""
        import pandas as pd

        return pd.DataFrame(self.members).set_index("member")

    def __repr__(self) -> str:
        return "\n".join(self.findings())

    def _repr_html_(self) -> str:
        return self.page("Audit").notebook_html()

    def findings(self) -> list[str]:
        """What the audit found, in sentences."""
        in_bits = self.objective == "log_loss"
        score = {name: f"{value:.3f}" if in_bits else f"{value:.2%}" for name, value in self.scores.items()}
        gain = {name: f"{value:+.3f}" if in_bits else f"{100 * value:+.2f}" for name, value in self.gain.items()}
        ensemble = f"{listing(self.selected, 12)}, chosen by {self.selector} and combined by {self.combiner}"
        verdict = (
            f"Keep {len(self.selected)} of the {len(self.members)} members: {ensemble}."
            if self.use_ensemble
            else f"Use the single model {self.best_single}: no ensemble is shown to beat it. "
            f"The best one found was {ensemble}."
        )
        information, bounds = self.information, self.information.error_bounds
        least, most = self.combiners[0], self.combiners[-1]
        loose = ", a loose bound, already beaten" if bounds.upper > 1 - max(self.held_out.values()) else ""
        rest = "" if least is most else f", the least, and {most['combiner']} the most, {most['loss_bits']:.3f}"
        caution = "Compare combiners with each other, not with zero: " + (
            "a loss is negative where the estimate errs low, or where a combiner also reads probabilities."
            if least["loss_bits"] < 0
            else "a label discards confidence, so even the best loses some."
        )
        return [
            verdict,
            f"Held-out {_OBJECTIVE_WORDS[self.objective]} is {score['recommended']} for an ensemble chosen in this "
            f"way, {score['best_single']} for the best single member and {score['vote_of_all']} for the vote of all. "
            f"The gain over the single member is {gain['mean']} {'bits' if in_bits else 'points'} (95% interval "
            f"{gain['low']} to {gain['high']}).",
            "Duplicates, with the same label on every row: "
            f"{listing((' = '.join(group[:6]) + ' = …' * (len(group) > 6) for group in self.duplicates), 4)}."
            if self.duplicates
            else "No member is a duplicate of another.",
            f"All members' labels together carry at least about {information.bits:.3f} of the truth's "
            f"{information.entropy:.3f} bits (95% interval {information.low:.3f} to {information.high:.3f}; the "
            f"plug-in value is {information.plug_in:.3f}{', saturated' * information.saturated}). That puts the best "
            f"possible combiner's error at {bounds.upper:.1%} or less{loose}. Its floor, {bounds.lower:.1%}, is "
            "indicative only, since the estimate errs low.",
            f"Given all members, {least['combiner']} loses {least['loss_bits']:.3f} bits of that information{rest}. "
            f"{caution}",
        ]

    def _blocks(self) -> Iterator[Figure | Listing]:
        measure = f"held-out {_OBJECTIVE_WORDS[self.objective]}"
        sizes = list(self.by_size)
        flat = [("best single member", "best_single"), ("vote of all", "vote_of_all")]
        yield Figure(
            "members_kept",
            "What each further member is worth",
            "The selector and combiner chosen within each fold, given more or fewer members, on rows that played no "
            "part in the choice. Where the curve levels off, more members cost without gain.",
            [
                Lines(
                    [
                        Line("ensemble", sizes, list(self.by_size.values())),
                        *(
                            Line(label, [sizes[0], sizes[-1]], [self.scores[key]] * 2, dashed=True)
                            for label, key in flat
                        ),
                    ],
                    "members kept",
                    measure,
                )
            ],
        )
        shown = sorted(self.members[:_MOST_BARS], key=lambda record: -record["accuracy"])
        yield Figure(
            "members",
            "The members" if len(shown) == len(self.members) else "The members selected, and the best of the rest",
            "Accuracy on all rows, with an abstention counted as wrong. The hatched bars are those selected.",
            [
                Bars(
                    [r["member"] for r in shown],
                    [r["accuracy"] for r in shown],
                    "accuracy (share of rows)",
                    self.selected,
                )
            ],
        )
        if len(self.members) > 2:
            yield clustered_map(*self.redundancy)
        names = [record["combiner"] for record in self.combiners]
        yield Figure(
            "combination_loss",
            "What each combiner loses",
            "With all members, held out. The loss is the information in the members' labels less that in the "
            "combiner's decision; shorter is better. It can be negative, since the estimate errs low and some "
            "combiners also read probabilities.",
            [
                Bars(names, [record["loss_bits"] for record in self.combiners], "combination loss (bits)"),
                Bars(names, [record["accuracy"] for record in self.combiners], "accuracy (share of rows)"),
            ],
        )
        bounds = self.information.error_bounds
        errors = {
            "floor (indicative)": bounds.lower,
            **{label: 1 - self.held_out[key] for label, key in [("ensemble", "recommended"), *flat]},
            "ceiling for the best combiner": bounds.upper,
        }
        yield Figure(
            "bounds",
            "The bounds against the error reached",
            "The best possible combiner of all the labels errs no more than the ceiling (Hellman-Raviv), which is "
            "loose for many classes. The floor (Fano) rests on an estimate that errs low, so it is no guarantee.",
            [
                Bars(
                    list(errors),
                    list(errors.values()),
                    "error (share of rows)",
                    [next(iter(errors)), "ceiling for the best combiner"],
                )
            ],
        )
        yield Listing(
            "Why each member is kept or left out",
            "Relevancy is the information in a member's label.",
            self.members,
        )

    def page(self, title: str, command: str = "", versions: dict[str, str] | None = None) -> Page:
        """The report, before it is drawn.

        Parameters
        ----------
        title, command : str
            Its heading, and what repeats the audit.
        versions : dict of str to str, optional
            For its last line.
        """
        subtitle = f"{len(self.members):,} members, {self.n_rows:,} rows, {self.information.n_classes} classes."
        return Page(title, subtitle, self.findings(), list(self._blocks()), self.notes, command, versions or {})

    def metrics(self) -> dict[str, tuple[float, Meaning]]:
        """What is tracked."""
        accuracy, bits = Meaning("share of rows", "higher"), Meaning("bits", "higher")
        lead = bits if self.objective == "log_loss" else accuracy
        return {
            **{f"held_out/{name}": (value, accuracy) for name, value in self.held_out.items()},
            **{f"gain/{name}": (value, lead) for name, value in self.gain.items()},
            **{
                f"information/{name}": (getattr(self.information, name), bits)
                for name in ("bits", "low", "high", "plug_in")
            },
            **{f"combination_loss/{r['combiner']}": (r["loss_bits"], Meaning("bits", "lower")) for r in self.combiners},
        }

    def files(self) -> dict[str, str | bytes]:
        """Everything but the page and the recommendation, by name."""
        plain = (
            "duplicates",
            "selected",
            "selector",
            "combiner",
            "held_out",
            "use_ensemble",
            "best_single",
            "objective",
        )
        content = {
            "format": FORMAT,
            **{
                name: getattr(self, name)
                for name in (*plain, "scores", "gain", "by_size", "combiners", "reasons", "notes")
            },
            "information": vars(self.information),
        }
        return {"audit.json": json_text(content), "members.csv": records_text(self.members)}

    def fill(self, result: Result) -> None:
        """Put what is tracked into the stored result.

        Parameters
        ----------
        result : Result
            Becomes `result`.
        """
        for name, (value, meaning) in self.metrics().items():
            result.metrics[name], result.meanings[name] = value, meaning
        sizes, scores = np.array(list(self.by_size)), np.array(list(self.by_size.values()))
        name = f"by_members_kept/{self.objective}"
        result.curves[name] = Band("round", sizes, scores, np.full(len(sizes), np.nan), np.ones_like(sizes))
        in_bits = self.objective == "log_loss"
        result.meanings[name] = Meaning("bits", "lower") if in_bits else Meaning("share of rows", "higher")
        result.notes = self.notes
        self.result = result

    def attachments(self) -> dict[str, str | bytes]:
        """The files that stand beside the stored result."""
        contents: dict[str, str | bytes] = {}
        try:
            contents[recommendation.FILE] = self.recommendation.to_json()
        except McsxError as error:
            self.notes.append(str(error))
            # An earlier audit's recommendation must not pass for this one's.
            contents[recommendation.FILE] = json_text({"format": recommendation.FORMAT, "unsaved": str(error)})
        page = self.page(f"Audit of {self.result.data['name']}", self.result.command, self.result.versions)
        return self.files() | contents | page.files()

    def save(self, folder: str | Path) -> None:
        """Write the files that `mcsx audit` writes.

        Parameters
        ----------
        folder : str or Path
            The folder; it is made if need be.
        """
        self.result.save(folder, self.attachments())
