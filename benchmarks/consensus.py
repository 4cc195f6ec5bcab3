"""`python -m benchmarks.consensus [TABLE ...]` prints the tables of docs/consensus.md.

The tables are panels, others, noise, coverage, disputed and crowd_kit.
The last two need `pip install cleanlab` and `pip install crowd-kit`, which nothing else does.
"""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd

import mcsx
from benchmarks.harness import best_time, print_tables, real_data

KNOWN, DRAWS = 100, 6
LANGUAGE_MODELS = "predictions/mmlu-pro-llm-answers.csv"


def _knowing(p: mcsx.Predictions, count: int, seed: int) -> mcsx.Predictions:
    is_known = np.random.default_rng(seed).permutation(p.n_rows) < count
    return replace(p, truth=np.where(is_known, p.truth, -1))


def _accuracy_and_claim(some: mcsx.Predictions, whole: mcsx.Predictions) -> tuple[float, float]:
    """Return the accuracy and the mean probability of the predicted label, on the unlabelled rows."""
    found, unknown = mcsx.consensus(some), some.truth < 0
    return np.mean((found.labels == whole.y)[unknown]), found.probabilities[unknown].max(axis=1).mean()


def _scores(p: mcsx.Predictions) -> list[float]:
    """Score the baselines. A tie among k classes counts as 1/k. Where the best member abstains, the vote decides."""
    tied = mcsx.toolkit.tied_for_best(mcsx.toolkit.tally(p, p.weights))
    vote, blind = tied[np.arange(p.n_rows), p.truth] / tied.sum(axis=1), _knowing(p, 0, 0)
    draws = []
    for seed in range(DRAWS):
        some = _knowing(p, KNOWN, seed)
        known = some.truth >= 0
        best = ((p.correct[known].sum(axis=0) + 1) / (p.answered[known].sum(axis=0) + 2)).argmax()
        alone = np.where(p.answered[:, best], p.correct[:, best], vote)
        draws.append([alone[~known].mean(), *_accuracy_and_claim(some, p)])
    dawid_skene = np.mean(mcsx.combine(blind, "dawid_skene") == p.y)
    return [vote.mean(), dawid_skene, *_accuracy_and_claim(blind, p), *np.mean(draws, axis=0)]


def _table(paths: list) -> Iterator[str]:
    yield f"| panel | vote | Dawid-Skene | no labels | claimed | best member | {KNOWN} labels | claimed |"
    yield "|---|" + "---:|" * 7
    rows = {path.name.partition(".")[0]: _scores(mcsx.read_predictions(path)) for path in paths}
    for name, row in (rows | {"mean": np.mean(list(rows.values()), axis=0)}).items():
        yield f"| {name} | {' | '.join(f'{100 * value:.1f}' for value in row)} |"


def panels() -> Iterator[str]:
    return _table(sorted(real_data("panels").glob("*.csv.gz")))


def others() -> Iterator[str]:
    return _table([*sorted(real_data("priced").glob("*.csv.gz")), real_data(LANGUAGE_MODELS)])


def noise() -> Iterator[str]:
    """Yield what the consensus claims, with 25 true labels, for members that answer at random."""
    yield "| members | classes | accuracy | claimed | held out |\n|---:|---:|---:|---:|---:|"
    for n_members, n_classes in ((3, 2), (8, 2), (30, 2), (8, 4)):
        draws = []
        for seed in range(100):
            answers = np.random.default_rng(seed).integers(n_classes, size=(300, n_members + 1))
            p = mcsx.Predictions.from_labels(answers[:, 1:], answers[:, 0])
            some = _knowing(p, 25, seed + 100)
            found, unknown = mcsx.consensus(some), some.truth < 0
            claimed = found.probabilities[unknown].max(axis=1).mean()
            draws.append([np.mean((found.labels == p.y)[unknown]), claimed, found.held_out.get("consensus", np.nan)])
        means = " | ".join(f"{100 * value:.1f}" for value in np.nanmean(draws, axis=0))
        yield f"| {n_members} | {n_classes} | {means} |"


def coverage() -> Iterator[str]:
    for name in ("panels/judge-llmbar.csv.gz", LANGUAGE_MODELS):
        p = mcsx.read_predictions(real_data(name))
        p = p.take_members(np.flatnonzero(p.answered.any(axis=0)))
        true = p.correct.sum(axis=0) / p.answered.sum(axis=0)
        members = [pd.DataFrame(mcsx.consensus(_knowing(p, KNOWN, seed)).members) for seed in range(40)]
        covered = np.mean([(own.low <= true) & (true <= own.high) for own in members])
        width = np.nanmean([own.high - own.low for own in members])
        yield f"{name}: covered {covered:.1%}, mean width {100 * width:.1f} points"


def _cleanlab_doubts(p: mcsx.Predictions) -> np.ndarray:
    """Return cleanlab's doubt about each true label, which it is given as the answer of one more annotator.

    cleanlab also needs a classifier's probabilities. The panels have no features, so it gets the smoothed vote.
    """
    from cleanlab.multiannotator import get_label_quality_multiannotator

    codes = np.column_stack([p.codes[:, p.answered.any(axis=0)], p.truth])
    votes = mcsx.toolkit.Panel.of(p).votes() + 0.5
    found = get_label_quality_multiannotator(
        np.where(codes < 0, np.nan, codes),
        votes / votes.sum(axis=1, keepdims=True),
        return_annotator_stats=False,
        verbose=False,
    )
    return 1 - found["detailed_label_quality"].iloc[:, -1].to_numpy()


def _planted_label_scores(p: mcsx.Predictions, seed: int, n_known: int = 300, n_wrong: int = 24) -> list[float]:
    """Make some true labels wrong, and measure how well mcsx and cleanlab find them."""
    rng = np.random.default_rng(seed)
    some = _knowing(p, n_known, seed)
    known = np.flatnonzero(some.truth >= 0)
    wrong, truth = rng.choice(known, n_wrong, replace=False), some.truth.copy()
    truth[wrong] = (truth[wrong] + rng.integers(1, len(p.classes), n_wrong)) % len(p.classes)
    some = replace(some, truth=truth, ids=None)
    listed = [row["id"] for row in mcsx.consensus(some).disputed]
    theirs = known[np.argsort(-_cleanlab_doubts(some)[known], kind="stable")]
    found = [np.isin(wrong, rows).sum() for rows in (listed[:n_wrong], theirs[:n_wrong], listed, theirs[: len(listed)])]
    return [*found[:2], len(listed), *found[2:]]


def disputed() -> Iterator[str]:
    if not find_spec("cleanlab"):
        sys.exit("This table needs cleanlab: pip install cleanlab.")
    yield "| panel | first 24: mcsx | first 24: cleanlab | rows listed | whole list: mcsx | as many rows: cleanlab |"
    yield "|---|" + "---:|" * 5
    rows = {}
    for path in sorted(real_data("panels").glob("*.csv.gz")):
        p = mcsx.read_predictions(path)
        p = p.take_rows(np.random.default_rng(0).permutation(p.n_rows)[:2000])
        rows[path.name.partition(".")[0]] = np.mean([_planted_label_scores(p, seed) for seed in range(3)], axis=0)
    for name, row in (rows | {"mean": np.mean(list(rows.values()), axis=0)}).items():
        yield f"| {name} | {' | '.join(f'{value:.1f}' for value in row)} |"


def crowd_kit() -> Iterator[str]:
    if not find_spec("crowdkit"):
        sys.exit("The last table needs crowd-kit: pip install crowd-kit.")
    from crowdkit.aggregation import DawidSkene

    yield "| panel | mcsx | crowd-kit | faster |\n|---|---:|---:|---:|"
    for name in ("dog", "product", "rte"):
        path = real_data(f"panels/crowd-{name}.csv.gz")
        p, table = mcsx.read_predictions(path), pd.read_csv(path).set_axis(["task", "worker", "label", "truth"], axis=1)
        ours, labels = best_time(lambda p=p: mcsx.combine(p, "dawid_skene"), 3)
        theirs, found = best_time(lambda table=table: DawidSkene(n_iter=100).fit_predict(table), 3)
        peer = np.mean(found.sort_index() == table.groupby("task").truth.first())
        yield f"| {name} | {np.mean(labels == p.y):.3f} | {peer:.3f} | {theirs / ours:.0f}× |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_tables(panels, others, noise, coverage, disputed, crowd_kit)
