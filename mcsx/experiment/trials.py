"""Measure one trial."""

from collections import defaultdict
from dataclasses import dataclass, field
from numbers import Real

from mcsx.components import Combiner, Curve, Evaluation, Metric, Selector, Table
from mcsx.components.measuring import Results, log_rounds
from mcsx.errors import McsxError, collecting_notes
from mcsx.experiment.protocols import Trial
from mcsx.experiment.sources import Source
from mcsx.predictions import Predictions
from mcsx.seeds import derive_seed


@dataclass
class Measured:
    """`results` goes by metric, then by full name. `test` is kept only for metrics that span trials."""

    results: dict[str, dict[str, float | Curve | Table]] = field(default_factory=lambda: defaultdict(dict))
    generated: int = 0
    selected: tuple[str, ...] = ()
    test: Predictions | None = None
    notes: list[str] = field(default_factory=list)


def run_trial(
    source: Source, trial: Trial, selector: Selector | None, rule: Combiner, metrics: list[Metric]
) -> Measured:
    from threadpoolctl import threadpool_limits

    # Sums in BLAS depend on the number of threads; with one, n_jobs changes no number.
    with collecting_notes() as notes, threadpool_limits(1):
        made = source.predictions(trial)
        measured = Measured(generated=made.train.n_members, notes=notes)
        learns = selector or any("training" in component.needs for component in (rule, *metrics))
        splits = {
            "train": made.train,
            "test": made.test,
            "learning": made.held_out() if learns else made.train,
        }
        if selector:
            selection = selector.choose(splits["learning"], derive_seed(trial.seed, use="selection"))
            splits = {name: selection.apply(p) for name, p in splits.items()}
            measured.selected = splits["test"].names
        fits: dict[int, Combiner] = {}
        for split in ("test", "train"):
            seed = derive_seed(trial.seed, split=split)
            case = Evaluation(splits[split], rule, splits["learning"], split, seed, trial.number, fits)
            for metric in metrics:
                if split in metric.splits:
                    measured.results[metric.name] |= filed(measure(metric, case), split, metric)
        if any("fixed_test_set" in metric.needs for metric in metrics):
            measured.test = splits["test"]
    measured.results = dict(measured.results)
    return measured


def measure(metric: Metric, case: Evaluation) -> Results:
    """A metric's results; the numbers of one that goes by round become curves."""
    final = metric.measure(case)
    numbers = [name for name, value in filed(final, "", metric).items() if isinstance(value, float)]
    if not metric.by_round or not numbers:
        return final
    rounds = log_rounds(case.predictions.n_members)
    by_round = [*(metric.measure(case.at_round(size)) for size in rounds[:-1]), final]
    return {**final, **{name: Curve([step.get(name) for step in by_round], rounds) for name in numbers}}  # type: ignore[misc]


def filed(results: Results, split: str, metric: Metric) -> dict[str, float | Curve | Table]:
    """The results, checked, under their full names."""
    for name, value in results.items() if hasattr(results, "items") else [(type(results).__name__, None)]:
        if not isinstance(value, Real | Curve | Table):
            raise McsxError(
                f"The metric '{metric.name}' must return a dict of numbers, mcsx.Curve or mcsx.Table by name; "
                f"'{name}' is not one."
            )
    return {
        name if "/" in name or not split else f"{split}/{name}": value
        if isinstance(value, Curve | Table)
        else float(value)
        for name, value in results.items()
    }
