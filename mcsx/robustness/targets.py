"""The combiners that a stress test or a duel is about, fitted."""

from collections.abc import Sequence

from mcsx.components import Combiner, Plan
from mcsx.components.registry import Spec, as_list, build, usable
from mcsx.errors import warn
from mcsx.measures.folds import stratified_folds
from mcsx.predictions import Predictions, checked


def fixed_rules(p: Predictions) -> list[Combiner]:
    """Every registered combiner that suits these predictions and needs no training."""
    return [rule for rule in usable(Combiner, Plan.of(p)).values() if rule.listed and not rule.trained]


def fitted_targets(
    p: Predictions, combiners: Spec | Sequence[Spec] | None, train: Predictions | None, seed: int
) -> tuple[dict[str, Combiner], Predictions, Predictions]:
    """The fitted combiners, the rows to attack and the training rows."""
    truth = checked(p).known_truth()
    rules = fixed_rules(p) if combiners is None else [build(Combiner, spec) for spec in as_list(combiners)]
    if train is not None:
        p = p.aligned(checked(train).names, train.classes)
    elif any(rule.trained for rule in rules):
        warn(
            "Trained combiners learn from half of the rows, and the other half is attacked; give train= to attack all."
        )
        train, p = (p.take_rows(rows) for rows in stratified_folds(truth, 2, seed, p.groups)[0])
    return {rule.title(): rule.fitted(train or p) for rule in rules}, p, train or p
