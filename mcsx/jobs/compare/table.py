"""Sort runs into a table of methods by data sets, leaving out what cannot be compared, and test it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.components.protocol import CONDITIONS, Protocol
from mcsx.components.registry import registry
from mcsx.errors import McsxError, listing, suggestion
from mcsx.jobs.compare.naming import MethodName, by_data_set, display_names
from mcsx.jobs.compare.ranking import ranked_measures
from mcsx.maths.stats import significance
from mcsx.results.result import Result


def _protocol(run: Result) -> dict[str, Any]:
    """Without the conditions that are at their defaults, which earlier releases did not record."""
    return {name: value for name, value in run.config["protocol"].items() if (name, value) not in CONDITIONS.items()}


def _splitting(run: Result) -> str:
    options = {**_protocol(run), "seed": run.config.get("seed")}
    return " ".join(str(value) if name == "name" else f"{name}={value}" for name, value in options.items())


def _together(earlier: Result, later: Result) -> Result:
    """Two runs of one method may have measured different things, such as its diversity and its sturdiness."""
    if earlier.meanings.keys() <= later.meanings.keys():
        return later
    measured = ("metrics", "trials", "meanings", "curves", "tables")
    return replace(later, **{name: getattr(earlier, name) | getattr(later, name) for name in measured})


class MethodTable:
    """The runs by data set and method, with their tests. `Comparison` adds the report, and documents the fields."""

    def __init__(
        self,
        results: list[Result],
        metric: str = "test/error",
        direction: str | None = None,
        alpha: float = 0.05,
        command: str = "",
        names: Mapping[str, str] | None = None,
    ) -> None:
        if direction not in (None, "lower", "higher"):
            raise McsxError(f"The direction is 'lower' or 'higher', not '{direction}'.")
        if not 0 < alpha < 1:
            raise McsxError(f"The level must lie between 0 and 1, not {alpha}.")
        measured = [result for result in results if not np.isnan(result.metrics.get(metric, np.nan))]
        if not measured:
            known = dict.fromkeys(name for result in results for name in result.metrics if name != metric)
            raise McsxError(f"No run has a value for '{metric}'. {suggestion(metric, known)}")
        self.metric, self.alpha, self.meaning = metric, alpha, measured[-1].meanings[metric]
        self.direction = direction or self.meaning.direction
        if self.direction == "none":
            raise McsxError(f"'{metric}' is neither better low nor high. Say which with --direction lower or higher.")
        self.command, self.versions = command, measured[-1].versions
        self.notes: list[str] = []
        if metric.startswith("stress/") and metric.endswith("_mean_error"):
            self.notes.append("A curve's mean height does not say which method breaks first; the table of breaks does.")
        if len(measured) < len(results):
            self.notes.append(f"{len(results) - len(measured)} runs have no value for {metric}, and are left out.")
        by_data = by_data_set(measured, self.notes)
        shown = display_names(names or {}, {run.method: MethodName.of(run) for run in measured}, by_data)
        self.cells = {
            shown[title]: self._on_shared_splits(shown[title], [replace(run, method=shown[run.method]) for run in runs])
            for title, runs in by_data.items()
        }
        self.methods = list(dict.fromkeys(method for row in self.cells.values() for method in row))
        self.complete = [title for title, row in self.cells.items() if len(row) == len(self.methods)]
        if missing := [f"{m} on {title}" for title, row in self.cells.items() for m in self.methods if m not in row]:
            self.notes.append(f"Missing cells: {listing(missing, 6)}. Only data sets with every method are tested.")

    def _on_shared_splits(self, title: str, results: list[Result]) -> dict[str, list[Result]]:
        """The newest runs on the splits that most methods share, and on other seeds' that all of those ran."""
        by_splits: dict[str, dict[str, Result]] = defaultdict(dict)
        for result in results:
            earlier = by_splits[result.data["splits"]].get(result.method, result)
            agree = np.allclose(earlier.trials[self.metric], result.trials[self.metric], equal_nan=True)
            by_splits[result.data["splits"]][result.method] = _together(earlier, result) if agree else result
            if not agree:
                self.notes.append(
                    f"On {title}, two runs of {result.method} differ, and only the later counts. If they are two "
                    "methods, give them other names, or make what differs an option of a dataclass."
                )
        fullest = max(reversed(by_splits.values()), key=len)
        protocol = _protocol(next(iter(fullest.values())))
        pooled, left_out = [], []
        for runs in by_splits.values():
            if runs.keys() == fullest.keys() and _protocol(next(iter(runs.values()))) == protocol:
                pooled.append(runs)
            else:
                left_out += [f"{run.method} ({_splitting(run)})" for run in runs.values()]
        if left_out:
            self.notes.append(
                f"On {title}, these runs used other splits than the table's "
                f"({_splitting(next(iter(fullest.values())))}), so they are not comparable and are left out: "
                f"{listing(left_out, 4)}."
            )
        return {method: [runs[method] for runs in pooled] for method in sorted(fullest)}

    def trials(self, title: str, method: str) -> np.ndarray:
        """Each trial's value, for one method on one data set.

        Parameters
        ----------
        title, method : str
            The data set and the method.
        """
        return np.concatenate([run.trials[self.metric] for run in self.cells[title][method]])

    def cell(self, title: str, method: str) -> tuple[float, float]:
        """The mean and standard deviation of `trials`; NaN for what is missing.

        Parameters
        ----------
        title, method : str
            The data set and the method.
        """
        return self._summaries.get((title, method), (np.nan, np.nan))

    @cached_property
    def _summaries(self) -> dict[tuple[str, str], tuple[float, float]]:
        keys = ((title, method) for title, row in self.cells.items() for method in row)
        return {key: significance.mean_and_spread(self.trials(*key)) for key in keys}

    def _loss(self, title: str, method: str) -> float:
        return round(self.cell(title, method)[0] * (1 if self.direction == "lower" else -1), 12)

    def best(self, title: str) -> list[str]:
        """Return the methods with the best mean on the data set named `title`."""
        losses = {method: self._loss(title, method) for method in self.cells[title]}
        return [method for method, loss in losses.items() if loss == min(losses.values())]

    def records(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dicts."""
        records = []
        for data, row in self.cells.items():
            for method in row:
                mean, std = self.cell(data, method)
                n = len(self.trials(data, method))
                records.append(
                    {"method": method, "data": data, "metric": self.metric, "mean": mean, "std": std, "n": n}
                )
        return records

    def table_rows(self) -> list[list[str]]:
        """A header, then a row a method; a cell is "mean ± std", with a star for the best of its column."""

        def text(title: str, method: str) -> str:
            mean, spread = self.cell(title, method)
            star = "*" if len(self.cells[title]) > 1 and method in self.best(title) else ""
            return "–" if np.isnan(mean) else f"{star}{mean:.4f}" + ("" if np.isnan(spread) else f" ± {spread:.4f}")

        ranks = self.tests.ranks if self.tests else {}
        rows = [["method", *self.cells, *(["mean rank"] if ranks else [])]]
        for method in self.methods:
            rows.append(
                [
                    method,
                    *(text(title, method) for title in self.cells),
                    *([f"{ranks[method]:.2f}"] if ranks else []),
                ]
            )
        return rows

    @cached_property
    def tests(self) -> significance.Tests | None:
        """The test's `name` and `p`, the mean `ranks`, and each of the `pairs`' p; None where no test applies."""
        if len(self.methods) < 2 or not self.complete:
            return None
        if len(self.complete) > 1:
            losses = np.array([[self._loss(title, method) for method in self.methods] for title in self.complete])
            return significance.across_data_sets(self.methods, losses, self.alpha)
        (title,) = self.complete
        run = self.cells[title][self.methods[0]][0]
        trials = {method: self.trials(title, method) for method in self.methods}
        protocol = run.config["protocol"]["name"]
        same_rows = run.data.get("fixed_test_set") or registry().declares(Protocol, protocol, "one_test_set")
        # Trials on one test set say nothing of how the result varies with the test rows.
        if len(trials[self.methods[0]]) < 2 or same_rows:
            return None
        return significance.on_one_data_set(trials, run.data["test_share"])

    def findings(self) -> list[str]:
        """What the tests say, in sentences."""
        if len(self.methods) < 2:
            return ["There is one method, so there is nothing to test."]
        if not (tests := self.tests):
            leaders = [f"{listing(self.best(title), 2)} on {title}" for title in list(self.cells)[:4]]
            return [
                f"The best mean {self.metric} is that of {'; '.join(leaders)}.",
                "No test applies: it takes a data set with every method, and several trials on different test rows.",
            ]
        sets = len(self.complete)
        leader = next(iter(tests.ranks)) if tests.ranks else self.best(self.complete[0])[0]
        lead = (
            f"has the best mean rank over {sets} data sets, {tests.ranks[leader]:.2f} of {len(self.methods)}"
            if tests.ranks
            else f"has the best mean on {self.complete[0]}, {self.cell(self.complete[0], leader)[0]:.4f}"
        )
        equals = [m for m, rank in tests.ranks.items() if rank == tests.ranks[leader]] or self.best(self.complete[0])
        lead += f", jointly with {listing(equals[1:], 3)}" if len(equals) > 1 else ""
        findings = [f"{leader} {lead} ({self.direction} {self.metric} is better)."]
        if tests.critical_difference is not None and tests.p is not None:
            if tests.p >= self.alpha:
                return [
                    *findings,
                    f"Friedman's test finds no difference among the methods (p = {tests.p:.3g}).",
                ]
            findings.append(
                f"Friedman's test finds that the methods differ (p = {tests.p:.3g}); "
                f"Nemenyi's critical difference is {tests.critical_difference:.2f} ranks."
            )
        against = {
            pair["second" if pair["first"] == leader else "first"]: pair["p_holm"]
            for pair in tests.pairs
            if leader in (pair["first"], pair["second"])
        }
        how = "a test of mean ranks" if tests.critical_difference else tests.name
        how += f" with Holm's correction, at {self.alpha:g}," if len(tests.pairs) > 1 else f", at {self.alpha:g},"
        beaten = [f"{method} (p = {p:.3g})" for method, p in against.items() if p < self.alpha]
        verdict = (
            f"it differs from {listing(beaten, 4)}"
            if beaten
            else f"it is not shown to differ from any other (p ≥ {min(against.values()):.3g})"
        )
        return [*findings, f"By {how} {verdict}."]

    @cached_property
    def diversity_ranking(self) -> list[dict[str, Any]]:
        """For each measure: `spearman`, its 95% interval `low` to `high`, and the `runs` and `data_sets` behind it."""
        return ranked_measures([run for cell in row.values() for run in cell] for row in self.cells.values())

    def diversity_against_gain(self) -> dict[str, float]:
        """Each measure's Spearman correlation with the gain over the average member: its mean over the data sets."""
        return {record["measure"]: record["spearman"] for record in self.diversity_ranking}
