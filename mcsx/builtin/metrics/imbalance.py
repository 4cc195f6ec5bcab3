"""Measure an ensemble on imbalanced classes: how well it finds the minority class, and its diversity in each class."""

from dataclasses import dataclass

import numpy as np

from mcsx.builtin.metrics.performance import decisions_by_round
from mcsx.components import Curve, Evaluation, Meaning, Metric, Table
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.errors import McsxError, listing, warn
from mcsx.maths.diversity.pairs import count_pairs, pair_means
from mcsx.maths.information.entropy import class_counts
from mcsx.maths.rounds import log_rounds
from mcsx.maths.stats.losses import average_precision
from mcsx.predictions import Predictions
from mcsx.predictions.labels import Vocabulary

_PAIR_MEASURES = ("q", "disagreement", "double_fault")


@dataclass
class Imbalance(Metric):
    """The G-mean, the minority class's recall, precision and average precision, and the diversity within each class.

    The G-mean is the geometric mean of the classes' recalls, so it is zero if the ensemble ignores any class.
    """

    name = "imbalance"
    unit, direction = "share", "higher"
    meanings = {
        **dict.fromkeys(
            ("g_mean", "minority_recall", "minority_precision", "average_precision"), Meaning(unit, direction)
        ),
        **dict.fromkeys(("*_q", "class_diversity"), Meaning("index")),
    }
    by_round = False
    splits = ("test",)
    headline = ("*/g_mean", "*_recall", "*_precision")
    minority: str | int | None = option(
        None, "The label of the minority class. By default, it is the class with the fewest rows in the whole data set."
    )

    def measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        sizes = class_counts(p) if case.class_sizes is None else case.class_sizes
        minority = self._minority(p, sizes)
        majority = int(np.where(np.arange(p.n_classes) == minority, -1, sizes).argmax())
        if minority not in p.truth or majority not in p.truth:
            warn(
                f"Some trials have no test row of the minority class '{p.classes[minority]}' or of the majority class "
                f"'{p.classes[majority]}', so metrics=imbalance leaves them out. Use fewer folds or more test rows."
            )
            return {}
        return _scores(case, minority) | _by_class(case, {minority: "minority", majority: "majority"})

    def _minority(self, p: Predictions, sizes: np.ndarray) -> int:
        if self.minority is None:
            return int(np.where(sizes > 0, sizes, np.inf).argmin())
        vocabulary = Vocabulary(p.classes)
        key = vocabulary.find(self.minority)
        if key is None:
            raise McsxError(
                f"{self.option_prefix()}minority={self.minority} is not one of the classes: {listing(p.classes)}."
            )
        return vocabulary.keys.index(key)


def _scores(case: Evaluation, minority: int) -> dict[str, Curve | Table]:
    truth = case.predictions.truth
    rounds, decisions = decisions_by_round(case)
    recalls = {code: (decisions[:, truth == code] == code).mean(axis=1) for code in np.unique(truth)}
    with np.errstate(divide="ignore"):
        g_mean = np.exp(np.log(list(recalls.values())).mean(axis=0))
    is_flagged = decisions == minority
    precision = (is_flagged & (truth == minority)).sum(axis=1) / np.maximum(is_flagged.sum(axis=1), 1)
    sizes = log_rounds(case.predictions.n_members)
    scores = (part.combiner.probabilities(part.predictions) for part in map(case.at_round, sizes))
    return {
        "g_mean": Curve(g_mean, rounds),
        "minority_recall": Curve(recalls[minority], rounds),
        "minority_precision": Curve(precision, rounds),
        "average_precision": Curve([average_precision(each, truth, [minority]) for each in scores], sizes),
    }


def _by_class(case: Evaluation, roles: dict[int, str]) -> dict[str, Curve | Table]:
    """Measure the ensemble on each class's rows alone. `roles` names the classes that also get a curve of Q."""
    p = case.predictions
    curves, rows = {}, []
    for code in np.unique(p.truth):
        in_class = p.truth == code
        row = {
            "class": str(p.classes[code]),
            "role": roles.get(code, ""),
            "share_of_rows": float(in_class.mean()),
            "recall": float(np.mean(case.decisions[in_class] == code)),
        }
        # A stage of a boosted model only corrects the earlier stages, so its own errors mean nothing.
        if not p.stages:
            pairs = count_pairs(p.take_rows(in_class))
            row["member_recall"] = float(pairs.accuracy.mean())
            row |= {name: float(pair_means(pairs.measures[name])[-1]) for name in _PAIR_MEASURES}
            if code in roles:
                curves[f"{roles[code]}_q"] = Curve(pair_means(pairs.measures["q"]))
        rows.append(row)
    return {**curves, "class_diversity": Table(rows, merge=("class",))}
