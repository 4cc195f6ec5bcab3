"""Define `Audit`: an audit's outcome, with its page, its tracked metrics and its files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mcsx.components import Meaning
from mcsx.errors import McsxError
from mcsx.jobs.audit.outcome import AuditOutcome
from mcsx.jobs.audit.page import background, blocks, decision
from mcsx.recommendation import api as recommendation
from mcsx.results.files import Files, csv_text, json_text, records_text
from mcsx.results.html.page import Page
from mcsx.results.publish import Report, record_metrics, save
from mcsx.results.result import Band, Result

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
_STORED = (
    *("duplicates", "selected", "selector", "combiner", "held_out", "use_ensemble", "best_single", "objective"),
    *("scores", "gain", "by_size", "combiners", "reasons", "notes"),
    *("verdict", "best_ensemble", "keep", "more_members", "slices"),
)


@dataclass(repr=False)
class Audit(AuditOutcome, Report):
    """What `audit` returns. In a notebook it shows its report. Log-loss is held in bits, and printed in nats.

    Attributes
    ----------
    selected, combiner
        The members that are kept, and what combines them: just what `recommendation` holds.
    recommendation : Recommendation
        To be saved, or applied to new rows.
    verdict : {"shown", "likely", "none"}
        How sure it is that an ensemble beats the best single member.
    best_ensemble, selector, best_single
        The two contenders, and what chose the first.
    objective, goal
        What was optimised: its name, and the `Objective`.
    n_rows, n_scored, keep
        The rows; those that were held out, which in time order are fewer; and the ceiling in force.
    scores, held_out : dict of str to float
        Nested cross-validation's scores by the objective, and its accuracies. "recommended" is the ensemble.
    gain : dict of str to float
        The ensemble's lead over the best single member, with its 95% interval; plus is better.
    by_size, more_members
        The held-out score under other ceilings, and the lead of the highest of them.
    members, duplicates, redundancy
        Each member's record, the groups of copies, and each pair's mutual information.
    alike : list of dict
        The ten pairs of members that are most alike.
    descriptions : dict of str to str
        What each selector and combiner that was tried does.
    pricing : Pricing or None
        With costs: the plan's steps, its cost and saving, and the frontier. "recommended" is then the plan.
    slices : list of dict
        The scores and the gain within each slice.
    information, combiners
        What the members know, and what each combiner loses of it.
    notes : list of str
        The cautions.
    result : Result
        What is stored and tracked.
    """

    result: Result = field(init=False)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each member."""
        import pandas as pd

        return pd.DataFrame(self.members).set_index("member")

    def __repr__(self) -> str:
        return "\n".join(self.findings())

    def _page(self) -> Page:
        return self.page(f"Audit of {self.result.data['name']}", self.result.command, self.result.versions)

    def findings(self) -> list[str]:
        """What the audit found, in sentences."""
        return [*decision(self), *background(self)]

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
        return Page(title, subtitle, self.findings(), list(blocks(self)), self.notes, command, versions or {})

    def metrics(self) -> dict[str, tuple[float, Meaning]]:
        """What is tracked."""
        accuracy, bits = Meaning("share of rows", "higher"), Meaning("bits", "higher")
        lead, score = Meaning(self.goal.unit, "higher"), self._meaning()
        return {
            **{f"held_out/{name}": (value, accuracy) for name, value in self.held_out.items()},
            **{f"{self.objective}/{name}": (value, score) for name, value in self.scores.items()},
            **{f"gain/{name}": (value, lead) for name, value in self.gain.items()},
            **{
                f"information/{name}": (getattr(self.information, name), bits)
                for name in ("bits", "low", "high", "plug_in")
            },
            **{f"combination_loss/{r['combiner']}": (r["loss_bits"], Meaning("bits", "lower")) for r in self.combiners},
            **self._cost_metrics(),
        }

    def _cost_metrics(self) -> dict[str, tuple[float, Meaning]]:
        if not (pricing := self.pricing):
            return {}
        cost, share = Meaning("cost per row", "lower"), Meaning("share of the cost", "higher")
        return {
            "cost/best_single": (pricing.single_cost, cost),
            **{f"cost/{name}": (value, cost) for name, value in pricing.cost.items()},
            **{f"saving/{name}": (value, share) for name, value in pricing.saving.items()},
        }

    def files(self) -> Files:
        """Everything but the page and the recommendation, by name."""
        content = {"format": FORMAT, **{name: getattr(self, name) for name in _STORED}}
        content |= {"unit": self.goal.unit, "information": vars(self.information)}
        optional = {"slices.csv": records_text(self.slices)} if self.slices else {}
        content |= {"pricing": vars(self.pricing)} if self.pricing else {}
        optional |= {"frontier.csv": records_text(self.pricing.frontier)} if self.pricing else {}
        matrix, names = self.redundancy
        shared = [("", *names), *((name, *row) for name, row in zip(names, matrix.round(4).tolist(), strict=True))]
        pairs = {"pairs.csv": records_text(self.alike), "redundancy.csv": csv_text(shared)}
        return {"audit.json": json_text(content), "members.csv": records_text(self.members), **pairs, **optional}

    def _meaning(self) -> Meaning:
        return Meaning(self.goal.unit, "higher" if self.goal.sign > 0 else "lower")

    def fill(self, result: Result) -> None:
        """Put what is tracked into the stored result.

        Parameters
        ----------
        result : Result
            Becomes `result`.
        """
        record_metrics(result, self.metrics())
        sizes, scores = np.array(list(self.by_size)), np.array(list(self.by_size.values()))
        name = f"by_members_kept/{self.objective}"
        result.curves[name] = Band("round", sizes, scores, np.full(len(sizes), np.nan), np.ones_like(sizes))
        result.meanings[name] = self._meaning()
        result.notes = self.notes
        self.result = result

    def _data_files(self, page: Page) -> Files:
        try:
            saved_rule = self.recommendation.to_json()
        except McsxError as error:
            if str(error) not in self.notes:
                self.notes.append(str(error))  # The page holds this same list, and is drawn after this.
            # The file is written all the same, so that an earlier audit's recommendation cannot pass for this one's.
            saved_rule = json_text({"format": recommendation.FORMAT, "unsaved": str(error)})
        return self.files() | {recommendation.FILE: saved_rule}

    def attachments(self) -> Files:
        """Return the files that are saved beside the stored result, by name."""
        return self._files()

    def save(self, folder: str | Path) -> None:
        """Write the files that `mcsx audit` writes.

        Parameters
        ----------
        folder : str or Path
            The folder; it is made if need be.
        """
        save(folder, self._files(), self.result)
