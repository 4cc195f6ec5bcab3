"""Arrange runs in a table of methods by data sets, and test whether the methods differ."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.components.protocol import COMMON_OPTION_DEFAULTS, Protocol
from mcsx.components.registry import registry
from mcsx.errors import McsxError, counted, listing, suggestion
from mcsx.jobs.compare.naming import MethodName, by_data_set, display_names
from mcsx.jobs.compare.ranking import ranked_measures
from mcsx.maths.stats import significance
from mcsx.results.result import Result


def _protocol(run: Result) -> dict[str, Any]:
    """Return the options that say how a run split its rows into training and test sets.

    `label_noise` and `train_share` are left out if they have their default values. Earlier releases did not record
    these two options, and their runs must stay comparable with new ones.
    """
    return {
        name: value
        for name, value in run.config["protocol"].items()
        if (name, value) not in COMMON_OPTION_DEFAULTS.items()
    }


def _describe_splits(run: Result) -> str:
    """Describe how a run made its train/test splits, such as "kfold folds=2 repeats=10 seed=0"."""
    options = {**_protocol(run), "seed": run.config.get("seed")}
    return " ".join(str(value) if name == "name" else f"{name}={value}" for name, value in options.items())


def _merge_runs(earlier: Result, later: Result) -> Result:
    """Return the later of two runs of one method, with any metrics added that only the earlier run measured.

    For example, one run may have measured the method's diversity, and the other its robustness to attacks.
    """
    if earlier.meanings.keys() <= later.meanings.keys():
        return later
    measured = ("metrics", "trials", "meanings", "curves", "tables")
    return replace(later, **{name: getattr(earlier, name) | getattr(later, name) for name in measured})


class MethodTable:
    """Runs arranged by data set and method, with significance tests. The subclass `Comparison` documents the fields."""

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
            raise McsxError(f"The direction must be 'lower' or 'higher', not '{direction}'.")
        if not 0 < alpha < 1:
            raise McsxError(f"The significance level alpha must be between 0 and 1, not {alpha}.")
        measured = [result for result in results if not np.isnan(result.metrics.get(metric, np.nan))]
        if not measured:
            known = dict.fromkeys(name for result in results for name in result.metrics if name != metric)
            raise McsxError(f"No run has a value for '{metric}'. {suggestion(metric, known)}")
        self.metric = metric
        self.alpha = alpha
        self.meaning = measured[-1].meanings[metric]
        self.direction = direction or self.meaning.direction
        if self.direction == "none":
            raise McsxError(
                f"'{metric}' does not define whether lower or higher values are better. Add --direction lower or "
                "--direction higher."
            )
        self.command = command
        self.versions = measured[-1].versions
        self.notes: list[str] = []
        if metric.startswith("stress/") and metric.endswith("_mean_error"):
            self.notes.append(
                "The mean error over all the severities (strengths) of an attack does not show which method breaks "
                "first. For that, see the table of attacks."
            )
        if len(measured) < len(results):
            self.notes.append(f"Left out {counted(len(results) - len(measured), 'run')} with no value for {metric}.")
        by_data = by_data_set(measured, self.notes)
        shown = display_names(names or {}, {run.method: MethodName.of(run) for run in measured}, by_data)
        self.cells = {
            shown[title]: self._comparable_runs(shown[title], [replace(run, method=shown[run.method]) for run in runs])
            for title, runs in by_data.items()
        }
        self.methods = list(dict.fromkeys(method for row in self.cells.values() for method in row))
        self.complete = [title for title, row in self.cells.items() if len(row) == len(self.methods)]
        missing = [f"{m} on {title}" for title, row in self.cells.items() for m in self.methods if m not in row]
        if missing:
            self.notes.append(
                f"The table has no result for {listing(missing, 6)}. The tests use only the data sets on which every "
                "method was run."
            )

    def _comparable_runs(self, title: str, results: list[Result]) -> dict[str, list[Result]]:
        """Return, for each method, its runs on one data set that can be compared fairly with the other methods' runs.

        The runs are grouped by the train/test splits that they used, and the group with the most methods is kept.
        Another group is kept too if it has exactly those methods and its splits were made with the same options, so
        that, for example, only the seed differs. If a method was run twice on identical splits, the newer run is used.
        """
        by_splits: dict[str, dict[str, Result]] = defaultdict(dict)
        for result in results:
            runs = by_splits[result.data["splits"]]
            earlier = runs.get(result.method, result)
            if np.allclose(earlier.trials[self.metric], result.trials[self.metric], equal_nan=True):
                runs[result.method] = _merge_runs(earlier, result)
            else:
                runs[result.method] = result
                self.notes.append(
                    f"On {title}, two runs of {result.method} differ in their results, and only the later run is used. "
                    "If they are different methods, give them different names, or make the setting that differs a "
                    "dataclass option of the component."
                )
        reference = max(reversed(by_splits.values()), key=len)
        reference_run = next(iter(reference.values()))
        pooled, left_out = [], []
        for runs in by_splits.values():
            same_protocol = _protocol(next(iter(runs.values()))) == _protocol(reference_run)
            if same_protocol and runs.keys() == reference.keys():
                pooled.append(runs)
            else:
                left_out += [f"{run.method} ({_describe_splits(run)})" for run in runs.values()]
        if left_out:
            self.notes.append(
                f"On {title}, the table uses the splits of {_describe_splits(reference_run)}. These runs used other "
                f"splits, so they are not comparable and are left out: {listing(left_out, 4)}."
            )
        return {method: [runs[method] for runs in pooled] for method in sorted(reference)}

    def trials(self, title: str, method: str) -> np.ndarray:
        """Return the metric's value in each trial, for one method on one data set.

        Parameters
        ----------
        title, method : str
            The name of the data set and the name of the method, as they appear in the table.
        """
        return np.concatenate([run.trials[self.metric] for run in self.cells[title][method]])

    def cell(self, title: str, method: str) -> tuple[float, float]:
        """Return the metric's mean and standard deviation over the trials, for one method on one data set.

        A value that is not available is NaN.

        Parameters
        ----------
        title, method : str
            The name of the data set and the name of the method, as they appear in the table.
        """
        return self._summaries.get((title, method), (np.nan, np.nan))

    @cached_property
    def _summaries(self) -> dict[tuple[str, str], tuple[float, float]]:
        keys = ((title, method) for title, row in self.cells.items() for method in row)
        return {key: significance.mean_and_spread(self.trials(*key)) for key in keys}

    def _loss(self, title: str, method: str) -> float:
        """Return a method's mean on a data set, signed so that lower is better. Rounding makes near-equal means tie."""
        mean = self.cell(title, method)[0]
        return round(mean if self.direction == "lower" else -mean, 12)

    def best(self, title: str) -> list[str]:
        """Return the methods with the best mean on the data set named `title`."""
        losses = {method: self._loss(title, method) for method in self.cells[title]}
        return [method for method, loss in losses.items() if loss == min(losses.values())]

    def records(self) -> list[dict[str, Any]]:
        """Return the rows of `to_frame` as a list of dicts."""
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
        """Return the table of results as text cells: a header, then one row per method.

        A cell reads "mean ± std", and starts with a star if it has the best mean on its data set.
        """
        ranks = self.tests.ranks if self.tests else {}
        header = ["method", *self.cells]
        if ranks:
            header.append("mean rank")
        rows = [header]
        for method in self.methods:
            row = [method, *(self._cell_text(title, method) for title in self.cells)]
            if ranks:
                row.append(f"{ranks[method]:.2f}")
            rows.append(row)
        return rows

    def _cell_text(self, title: str, method: str) -> str:
        mean, std = self.cell(title, method)
        if np.isnan(mean):
            return "–"
        star = "*" if len(self.cells[title]) > 1 and method in self.best(title) else ""
        return f"{star}{mean:.4f}" if np.isnan(std) else f"{star}{mean:.4f} ± {std:.4f}"

    @cached_property
    def tests(self) -> significance.Tests | None:
        """The results of the significance tests, or None if no test applies.

        The object has the test's `name`, its overall p-value `p`, each method's mean rank in `ranks`, and the p-values
        for each pair of methods in `pairs`.
        """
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
        # The t-test needs trials with different test rows, to see how much the result depends on those rows.
        if len(trials[self.methods[0]]) < 2 or same_rows:
            return None
        return significance.on_one_data_set(trials, run.data["test_share"])

    def findings(self) -> list[str]:
        """Return sentences that say which method is best, and whether the difference is significant."""
        if len(self.methods) < 2:
            return ["There is only one method, so there is no difference to test."]
        tests = self.tests
        if not tests:
            leaders = [f"{listing(self.best(title), 2)} on {title}" for title in list(self.cells)[:4]]
            return [
                f"The best mean {self.metric} comes from {'; '.join(leaders)}.",
                "No significance test is possible. A test needs a data set on which every method was run, and several "
                "trials with different test rows.",
            ]
        leader, sentence = self._describe_leader(tests)
        findings = [sentence]
        if tests.critical_difference is not None and tests.p is not None:
            if tests.p >= self.alpha:
                findings.append(f"The methods do not differ significantly (Friedman's test, p = {tests.p:.3g}).")
                return findings
            findings.append(
                f"The methods differ significantly (Friedman's test, p = {tests.p:.3g}). By Nemenyi's test, two "
                f"methods differ if their mean ranks are more than {tests.critical_difference:.2f} apart."
            )
        findings.append(self._describe_pair_tests(tests, leader))
        return findings

    def _describe_leader(self, tests: significance.Tests) -> tuple[str, str]:
        """Return the name of the best method, and a sentence about it.

        The sentence gives the method's mean rank over the data sets. If there is only one data set, it gives the
        method's mean score.
        """
        if tests.ranks:
            best_rank = min(tests.ranks.values())
            leader, *tied = [method for method, rank in tests.ranks.items() if rank == best_rank]
            best_result = (
                f"the best mean rank over {len(self.complete)} data sets, {best_rank:.2f} among "
                f"{len(self.methods)} methods"
            )
        else:
            title = self.complete[0]
            leader, *tied = self.best(title)
            best_result = f"the best mean on {title}, {self.cell(title, leader)[0]:.4f}"
        if tied:
            best_result += f", jointly with {listing(tied, 3)}"
        return leader, f"{leader} has {best_result} ({self.direction} {self.metric} is better)."

    def _describe_pair_tests(self, tests: significance.Tests, leader: str) -> str:
        """Return a sentence that names the methods from which the best method differs significantly."""
        p_values = {}
        for pair in tests.pairs:
            if pair["first"] == leader:
                p_values[pair["second"]] = pair["p_holm"]
            elif pair["second"] == leader:
                p_values[pair["first"]] = pair["p_holm"]
        test = "a test of mean ranks" if tests.critical_difference else tests.name
        if len(tests.pairs) > 1:
            test += " with Holm's correction"
        beaten = [f"{method} (p = {p:.3g})" for method, p in p_values.items() if p < self.alpha]
        if beaten:
            return f"{leader} differs significantly from {listing(beaten, 4)}, by {test} at the {self.alpha:g} level."
        return (
            f"{leader} does not differ significantly from any other method (p ≥ {min(p_values.values()):.3g}), by "
            f"{test} at the {self.alpha:g} level."
        )

    @cached_property
    def diversity_ranking(self) -> list[dict[str, Any]]:
        """The diversity measures, ranked by their correlation with the ensemble's gain over its average member.

        Each dict has the `measure`, its mean correlation `spearman`, a 95% interval from `low` to `high`, and the
        numbers of `runs` and `data_sets` that were used.
        """
        return ranked_measures([run for cell in row.values() for run in cell] for row in self.cells.values())

    def diversity_against_gain(self) -> dict[str, float]:
        """Return each diversity measure's Spearman correlation with the ensemble's gain over its average member.

        The correlation is computed within each data set, and then averaged over the data sets.
        """
        return {record["measure"]: record["spearman"] for record in self.diversity_ranking}
