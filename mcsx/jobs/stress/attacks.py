"""Test how robust combiners are: fit them, corrupt the members' answers (an *attack*), and measure the error."""

from collections.abc import Sequence

import numpy as np

from mcsx.components import Attack, AttackCurve, Combiner, Plan, Victim
from mcsx.components.registry import Spec, as_list, build, usable
from mcsx.errors import McsxError, warn
from mcsx.jobs.stress.densities import OutsideTheorem
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.predictions import Predictions, check_predictions

# The default maximum number of rows to attack. Larger test sets are sampled.
MAX_ROWS = 2000


def fixed_rules(p: Predictions) -> list[Combiner]:
    """Return every registered combiner that suits these predictions and needs no training."""
    return [rule for rule in usable(Combiner, Plan.of(p)).values() if rule.listed and not rule.trained]


def fit_combiners(
    p: Predictions, combiners: Spec | Sequence[Spec] | None, train: Predictions | None, seed: int
) -> tuple[dict[str, Combiner], Predictions, Predictions]:
    """Fit the combiners for a stress test, which corrupts the members' answers and measures each combiner's error.

    Return a dict of the fitted combiners by display name, the predictions to corrupt, and the predictions that the
    combiners were fitted on.
    """
    truth = check_predictions(p).known_truth()
    rules = fixed_rules(p) if combiners is None else [build(Combiner, spec) for spec in as_list(combiners)]
    if train is not None:
        p = p.aligned(check_predictions(train).names, train.classes)
    elif any(rule.trained for rule in rules):
        warn(
            "Trained combiners learn from half of the rows, and only the other half is attacked. To attack all the "
            "rows, give separate training predictions as train=."
        )
        train, p = (p.take_rows(rows) for rows in stratified_folds(truth, 2, seed, p.groups)[0])
    train = train or p
    return {rule.title(): rule.fitted(train) for rule in rules}, p, train


def chosen_attacks(specs: Sequence[Spec] | None, plan: Plan) -> list[Attack]:
    """Build the named attacks and check that they suit the predictions. If `specs` is None, return all that suit."""
    if specs is None:
        if not plan.probabilities:
            warn("The members give only predicted classes, so the attacks that need probabilities are left out.")
        return list(usable(Attack, plan).values())
    attacks = [build(Attack, spec) for spec in specs]
    for attack in attacks:
        attack.check(plan)
    if len({attack.name for attack in attacks}) < len(attacks):
        raise McsxError("An attack is named twice. Name each attack once.")
    return attacks


def run_attacks(attacks: list[Attack], victim: Victim, seed: int) -> dict[str, AttackCurve]:
    """Corrupt the members' answers with each attack, at increasing strengths, and measure one combiner's error.

    Return a dict from each attack's name to its curve of error against strength. With the same seed, every combiner
    faces the same random corruptions.
    """
    probabilities = victim.p.probabilities
    uses_probabilities = any("probabilities" in attack.needs for attack in attacks)
    if uses_probabilities and probabilities is not None and np.mean(probabilities.max(axis=2) == 1) > 0.9:
        warn(
            "The members nearly always give a probability of 1, so small changes to their probabilities seldom change "
            "their answers. A low error under such an attack does not show that the combiner is robust."
        )
    curves = {}
    for attack in attacks:
        rng = np.random.default_rng(derive_seed(seed, attack=attack.name))
        try:
            curves[attack.name] = checked_curve(attack, victim, rng)
        except OutsideTheorem as reason:
            warn(str(reason))
    return curves


def checked_curve(attack: Attack, victim: Victim, rng: np.random.Generator) -> AttackCurve:
    curve = attack.run(victim, rng)
    if not isinstance(curve, AttackCurve):
        raise McsxError(f"The attack '{attack.name}' must return victim.curve(axis, severities, errors).")
    paired = len(curve.severity) == len(curve.error) > 1
    rising = (np.diff(curve.severity) > 0).all()
    are_shares = ((curve.error >= 0) & (curve.error <= 1 + 1e-9)).all()
    if not (paired and rising and are_shares):
        raise McsxError(
            f"The attack '{attack.name}' must return severities (attack strengths) that are positive and increasing, "
            "and an error from 0 to 1 for each."
        )
    return curve
