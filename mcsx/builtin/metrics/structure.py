"""Metrics of how the members differ from one another, and of how those differences affect the error."""

from dataclasses import dataclass

import numpy as np

from mcsx.components import Curve, Evaluation, Meaning, Metric, Table
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.errors import warn
from mcsx.maths.diversity.bias_variance import cross_entropy_terms, zero_one_terms
from mcsx.maths.diversity.classical import diversity_by_round, undefined_pairs
from mcsx.predictions import Predictions


@dataclass
class Diversity(Metric):
    """The classical measures of how much the members differ, such as disagreement and the Q statistic.

    They are Kuncheva and Whitaker's ten measures, label disagreement, Cohen's κ, and the information-theoretic
    accuracy, diversity and score (ita, itd and its).
    """

    name = "diversity"
    unit = "index"
    meanings = {
        "*_undefined_pairs": Meaning("pairs"),
        "ita": Meaning("bits per member"),
        "itd": Meaning("1 / bits"),
    }
    by_round = False
    sets = ("default", "study")
    headline = ()

    def measure(self, case: Evaluation) -> Measurements:
        left_out = undefined_pairs(case.pairs)
        return {
            **{name: Curve(values) for name, values in diversity_by_round(case.pairs, case.right_counts).items()},
            **{f"{name}_undefined_pairs": left_out.get(name, 0) for name in ("q", "rho", "kappa")},
        }


@dataclass
class RedundancyMap(Metric):
    """A table of the mutual information between the answers of every pair of members, in the first trial."""

    name = "redundancy_map"
    unit = "bits"
    by_round = False
    splits = ("test",)
    sets = ("default",)
    members: int = option(
        1000,
        "The maximum number of members in the table of pairwise mutual information. Later members are left out.",
        minimum=2,
    )

    def measure(self, case: Evaluation) -> Measurements:
        if case.trial:
            return {}
        names = case.predictions.names[: self.members]
        matrix = case.pairs.mutual_information[: len(names), : len(names)].round(4).tolist()
        rows = [{"": name, **dict(zip(names, row, strict=True))} for name, row in zip(names, matrix, strict=True)]
        return {"redundancy_map": Table(rows)}


@dataclass
class KappaError(Metric):
    """A point for each pair of members: their agreement (κ) against their mean error, in the first train/test split."""

    name = "kappa_error"
    by_round = False
    splits = ("test",)
    sets = ("study",)
    pairs: int = option(
        5000, "The maximum number of pairs of members to show. If there are more, a random sample is shown.", minimum=1
    )

    def measure(self, case: Evaluation) -> Measurements:
        if case.trial:
            return {}
        names = case.predictions.names
        kappa = case.pairs.measures["kappa"]
        error = 1 - case.pairs.accuracy
        pairs = np.column_stack(np.triu_indices(len(names), 1))
        if len(pairs) > self.pairs:
            sample = np.random.default_rng(case.seed).choice(len(pairs), self.pairs, replace=False)
            pairs = pairs[np.sort(sample)]
        rows = [
            {"first": names[i], "second": names[j], "kappa": kappa[i, j], "error": (error[i] + error[j]) / 2}
            for i, j in pairs
        ]
        return {"kappa_error": Table(rows)}


@dataclass
class GoodBad(Metric):
    """How much the members' disagreement lowers the error (good diversity) and raises it (bad diversity).

    error = member_error − good_diversity + bad_diversity (Brown and Kuncheva 2010).
    """

    name = "good_bad"
    unit = "share of rows"
    meanings = {"good_diversity": Meaning(unit, "higher"), "bad_diversity": Meaning(unit, "lower")}
    headline = ("test/*",)
    sets = ("study",)

    def measure(self, case: Evaluation) -> Measurements:
        members_right = case.predictions.correct.mean(axis=1)
        right = case.decisions == case.predictions.truth
        return {
            "good_diversity": float(np.mean(right * (1 - members_right))),
            "bad_diversity": float(np.mean(~right * members_right)),
        }


@dataclass
class BiasVariance(Metric):
    """The ensemble's expected loss, split into bias, variance and diversity. Needs protocol=resample.

    Both the 0-1 loss and the cross-entropy are split, by the method of Wood et al. (2023).
    """

    name = "bias_variance"
    needs = ("fixed_test_set",)
    unit, direction = "share of rows", "lower"
    meanings = {
        "cross_entropy/diversity": Meaning("bits", "higher"),
        "cross_entropy/*": Meaning("bits", "lower"),
        "zero_one/diversity_effect": Meaning(unit, "higher"),
    }
    headline = ("zero_one/*", "cross_entropy/*")

    def across_trials(self, trials: list[Predictions]) -> Measurements:
        results = {f"zero_one/{name}": value for name, value in zero_one_terms(trials).items()}
        if trials[0].probabilities is None:
            warn("The members give no probabilities, so only the 0-1 loss is decomposed, and not the cross-entropy.")
            return results
        return results | {f"cross_entropy/{name}": value for name, value in cross_entropy_terms(trials).items()}
