"""Arrange runs in a table of methods by data sets, and test whether the methods differ."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mcsx.components.protocol import COMMON_OPTION_DEFAULTS, Protocol
from mcsx.components.registry import missing_result_hint, registry
from mcsx.errors import McsxError, counted, listing
from mcsx.jobs.compare.naming import (
    MethodName,
    by_data_set,
    control_name,
    display_names,
    with_current_name,
    with_shared_rows,
)
from mcsx.jobs.compare.ranking import ranked_measures
from mcsx.maths.stats import significance
from mcsx.results.result import Result

# The share of alpha that the tests on each data set get if the test across data sets can also claim a difference. That
# test is conservative with few data sets, so together they make false claims at about the rate alpha.
_SECOND_TEST_SHARE = 0.2


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise McsxError(f"The significance level alpha must be between 0 and 1, not {alpha}.")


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
        control: str | None = None,
    ) -> None:
        if direction not in (None, "lower", "higher"):
            raise McsxError(f"The direction must be 'lower' or 'higher', not '{direction}'.")
        check_alpha(alpha)
        measured = [with_current_name(result) for result in results if not np.isnan(result.metrics.get(metric, np.nan))]
        if not measured:
            known = dict.fromkeys(name for result in results for name in result.metrics if name != metric)
            raise McsxError(f"No run has a value for '{metric}'. {missing_result_hint(metric, known)}")
        self.metric = metric
        self.alpha = alpha
        self.meaning = measured[-1].meanings[metric]
        self.direction = direction or self.meaning.direction
        self._direction_is_assumed = False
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
        measured = with_shared_rows(measured, self.notes)
        by_data = by_data_set(measured, self.notes)
        method_names = {run.method: MethodName.of(run) for run in measured}
        shown = display_names(names or {}, method_names, by_data)
        self.cells = {
            shown[title]: self._comparable_runs(shown[title], [replace(run, method=shown[run.method]) for run in runs])
            for title, runs in by_data.items()
        }
        self.methods = list(dict.fromkeys(method for row in self.cells.values() for method in row))
        compared = {method: name for method, name in method_names.items() if shown[method] in self.methods}
        self.control = control_name(control, compared, shown)
        self.complete = [title for title, row in self.cells.items() if len(row) == len(self.methods)]
        missing = [f"{m} on {title}" for title, row in self.cells.items() for m in self.methods if m not in row]
        if missing:
            self.notes.append(
                f"The table has no result for {listing(missing, 6)}. The tests use only the data sets on which every "
                "method was run."
            )
        self.notes += self._notes_of_runs()

    def _note_records(self) -> list[dict[str, Any]]:
        """Return the warnings of the runs in the table, each with its method and data set."""
        return [
            {"method": method, "data": title, "note": note}
            for title, row in self.cells.items()
            for method, runs in row.items()
            for note in dict.fromkeys(note for run in runs for note in run.notes)
        ]

    def _notes_of_runs(self) -> list[str]:
        """Return the runs' warnings without repeats, in the form "METHODS on DATA SETS: warning"."""
        sources: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for record in self._note_records():
            sources[record["note"]][record["method"]].append(record["data"])
        notes = []
        for note, by_method in sources.items():
            by_titles = defaultdict(list)
            for method, titles in by_method.items():
                by_titles[listing(titles)].append(method)
            places = [f"{listing(methods)} on {titles}" for titles, methods in by_titles.items()]
            notes.append(f"{'; '.join(places)}: {note}")
        return notes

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
                    f"On {title}, two runs of {result.method} differ in their results, and only the later run is "
                    "used. If they are different methods, give them different names. Or declare the setting in which "
                    "they differ as a dataclass field of your component, so that mcsx can see it."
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
        for each pair of methods in `pairs`. `overall` has the Friedman and Iman-Davenport statistics.
        """
        if len(self.methods) > 1 and len(self.complete) > 1:
            losses = np.array([[self._loss(title, method) for method in self.methods] for title in self.complete])
            return significance.across_data_sets(self.methods, losses, self.alpha, self.control)
        if tests := self._data_set_tests:
            return replace(tests, pairs=[{k: v for k, v in pair.items() if k != "data"} for pair in tests.pairs])
        return None

    @property
    def _can_test_across(self) -> bool:
        """Whether a test across the data sets can be significant. With too few, its p-value is never below alpha."""
        return len(self.complete) > 1 and significance.smallest_p(len(self.complete), len(self.methods)) < self.alpha

    @cached_property
    def _data_set_tests(self) -> significance.Tests | None:
        """The separate t-tests on each data set, or None.

        They are run only if there are so few data sets that a method could win on all of them by chance.
        """
        titles = [title for title in self.complete if self._has_varied_trials(title)]
        if len(self.methods) < 2 or not titles or significance.smallest_p(len(self.complete), 2) < self.alpha:
            return None
        sign = 1 if self.direction == "lower" else -1
        losses = {title: {method: sign * self.trials(title, method) for method in self.methods} for title in titles}
        test_shares = {title: self.cells[title][self.methods[0]][0].data["test_share"] for title in titles}
        alpha = self.alpha * _SECOND_TEST_SHARE if self._can_test_across else self.alpha
        return significance.within_data_sets(losses, test_shares, alpha, self.control)

    def _has_varied_trials(self, title: str) -> bool:
        """Return whether a data set has trials with different test rows, which the t-test needs."""
        run = self.cells[title][self.methods[0]][0]
        if len(self.trials(title, self.methods[0])) < 2 or run.data.get("fixed_test_set"):
            return False
        return not registry().declares(Protocol, run.config["protocol"]["name"], "one_test_set")

    @property
    def differences(self) -> list[significance.Difference]:
        """The significant differences, which make up the verdict.

        Each has the `better` and the `worse` method, the corrected p-value `p`, and the data set `data` on which it
        holds. `data` is None for a difference across the data sets.
        """
        across = self.tests.differences if self.tests and self.tests.ranks else []
        return across + (self._data_set_tests.differences if self._data_set_tests else [])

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
