"""`python -m benchmarks.rates [TABLE ...]` prints the figures of docs/rates.md.

The tables are coverage, ratings, systems and alpha. `coverage:NAME` runs one panel. The first two tables need
`pip install ppi-python`, which nothing else does.
"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace

import krippendorff
import numpy as np
import pandas as pd

import mcsx
from benchmarks.harness import real_data
from mcsx.jobs.consensus.rates import MeasuredRates, RateDesign, measure_rates
from mcsx.maths.pooling.sparse_votes import VotedCells
from mcsx.predictions.panel import Panel
from mcsx.predictions.ratings import rounded_with_ratings

LABELS, DRAWS, MAX_ROWS = 100, 200, 2000
HEADER = (
    "| data | no interval | coverage | worst class | width | ppi-python: coverage | width | labels alone: coverage "
    "| width |\n"
    "|---|" + "---:|" * 8
)


def _draw(panel: Panel, seed: int) -> Panel:
    return replace(
        panel, truth=np.where(np.random.default_rng(seed).permutation(panel.shape[0]) < LABELS, panel.truth, -1)
    )


def _mean_ratings(panel: Panel, design: RateDesign) -> MeasuredRates:
    """Compute the mean ratings as `mcsx.consensus` does. They do not depend on the class probabilities."""
    is_known = panel.truth >= 0
    ratings = replace(design.ratings, truth=np.where(is_known, design.ratings.truth, np.nan))
    probabilities = np.zeros((panel.shape[0], panel.shape[2]))
    return measure_rates(VotedCells(panel), probabilities, is_known, replace(design, ratings=ratings))


def _best_judge(judges: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the column that correlates best with the truth on all rows, which favours the peer."""
    table = pd.DataFrame(judges)
    # A gap gets the judge's mean. A labelling rule only ever gives one answer, so its gaps get 0.
    filled = table.fillna(table.mean().where(table.nunique() > 1, 0))
    return filled[filled.corrwith(pd.Series(truth)).idxmax()].to_numpy()


def _scores(ours: dict, judge: np.ndarray, truth: np.ndarray, is_known: np.ndarray) -> list[float]:
    """Return whether each method's interval covers the mean of all rows, and its width. Both are NaN if it has none."""
    from ppi_py import classical_mean_ci, ppi_mean_ci

    peer = ppi_mean_ci(truth[is_known], judge[is_known], judge[~is_known], alpha=0.05)
    intervals = (ours["low"], ours["high"]), np.ravel(peer), np.ravel(classical_mean_ci(truth[is_known], alpha=0.05))
    scores = [[low <= truth.mean() <= high if low <= high else np.nan, high - low] for low, high in intervals]
    return np.ravel(scores).tolist()


def _row(name: str, scores: list) -> str:
    """Format scores of shape (draws, classes, 6) as a row of the table."""
    by_class = np.nanmean(scores, axis=0)
    means = by_class.mean(axis=0)
    cells = [f"{value:.3f}" if place % 2 else f"{value:.1%}" for place, value in enumerate(means)]
    refused = np.isnan(scores)[:, 0, 0].mean()
    return f"| {name} | {refused:.1%} | {cells[0]} | {by_class[:, 0].min():.1%} | {' | '.join(cells[1:])} |"


def _panel(name: str) -> mcsx.Predictions:
    """Read a panel. With the suffix "-rare", keep so few rows of the second class that it has a rate of 2%."""
    p = mcsx.read_predictions(real_data(f"panels/{name.removesuffix('-rare')}.csv.gz"))
    rows = np.random.default_rng(0).permutation(p.n_rows)
    if name.endswith("-rare"):
        return p.take_rows(np.append(rows[p.truth[rows] == 0][: MAX_ROWS - 40], rows[p.truth[rows] == 1][:40]))
    return p.take_rows(rows[:MAX_ROWS])


def coverage(*names: str) -> Iterator[str]:
    yield HEADER
    shared = [path.name.partition(".")[0] for path in sorted(real_data("panels").glob("*.csv.gz"))]
    for name in names or [*shared, "crowd-product-rare"]:
        p = _panel(name)
        truths = np.eye(len(p.classes))[p.truth].T
        judges = [_best_judge(np.where(p.answered, p.codes == code, np.nan), y) for code, y in enumerate(truths)]
        scores = []
        for seed in range(DRAWS):
            panel = _draw(Panel.of(p), seed)
            cases = zip(mcsx.consensus(panel.to_predictions()).rates.values(), judges, truths, strict=True)
            scores.append([_scores(*case, panel.truth >= 0) for case in cases])
        yield _row(name, scores)


def _hanna() -> tuple[pd.DataFrame, np.ndarray, Panel, RateDesign]:
    path = real_data("ratings/hanna.csv.gz")
    table = pd.read_csv(path)
    judges = table.iloc[:, 3:-2].to_numpy()
    p = mcsx.Predictions.from_labels(judges, table.human_mean, classes=np.union1d(judges, table.human_mean))
    panel, exact = rounded_with_ratings(Panel.of(p))
    return table, judges, panel, RateDesign(ratings=exact)


def ratings() -> Iterator[str]:
    table, judges, whole, design = _hanna()
    truth = table.human_mean.to_numpy()
    best, panels = _best_judge(judges, truth), [_draw(whole, seed) for seed in range(DRAWS)]
    yield HEADER
    yield _row("hanna", [[_scores(_mean_ratings(one, design).mean, best, truth, one.truth >= 0)] for one in panels])


def systems() -> Iterator[str]:
    """Measure the intervals of hanna's systems, and how often a winner is named among four random slices."""
    table, _, whole, design = _hanna()
    true_means = table.groupby("system").human_mean.mean()
    design = replace(design, groups=table.prompt.to_numpy(), slices=table.system.to_numpy())
    covered, has_winner = [], []
    for seed in range(DRAWS):
        found = _mean_ratings(_draw(whole, seed), design)
        records = [r for r in found.estimates if r["slice"] and not np.isnan(r["low"])]
        covered += [r["low"] <= true_means[r["slice"]] <= r["high"] for r in records]
        shuffled = replace(design, slices=np.random.default_rng([seed, 1]).integers(4, size=len(table)))
        has_winner.append(any(d["clear"] for d in _mean_ratings(_draw(whole, seed), shuffled).differences))
    yield f"A system's interval covers {np.mean(covered):.1%}. Equal systems differ in {np.mean(has_winner):.1%}."


def alpha() -> Iterator[str]:
    for name in ("crowd-dog", "judge-llmbar", "weak-youtube"):
        p = _panel(name)
        theirs = krippendorff.alpha(np.where(p.answered, p.codes, np.nan).T, level_of_measurement="nominal")
        yield f"{name}: mcsx {mcsx.consensus(replace(p, truth=np.full(p.n_rows, -1))).alpha:.9f}, package {theirs:.9f}"
    judges = _hanna()[0].iloc[:500, 3:-2]
    ours = mcsx.consensus(judges, ordinal=True, abstain="none").alpha
    theirs = krippendorff.alpha(judges.T, level_of_measurement="ordinal")
    yield f"hanna, 500 rows: mcsx {ours:.9f}, package {theirs:.9f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = {table.__name__: table for table in (coverage, ratings, systems, alpha)}
    for argument in sys.argv[1:] or tables:
        name, *options = argument.split(":")
        for line in tables[name](*options):
            print(line, flush=True)
