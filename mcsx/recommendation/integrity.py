"""Detect damage in a saved recommendation. Each check raises a `ValueError` that says what is wrong."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.errors import collecting_notes
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.limits import LIMITS
from mcsx.predictions.normalising import BUILT_IN, CUSTOM
from mcsx.recommendation.rule import DecisionRule

CHECKSUM = "checksum"
_MAX_OPEN_CODES = LIMITS["members"] + 1
# No built-in combiner learns a number near this size, but a flipped bit in a number's exponent often gives one.
_LARGEST_LEARNED = 1e30
# The built-in combiners' arrays whose first axis is the members, by name and number of axes. A combiner may read only
# the first entries of such an array, and so would not notice that a member was removed.
_BY_MEMBER = {("weights", 1), ("shares", 1), ("table", 1), ("evidence", 3), ("knots", 2)}


def checksum(text: str) -> str:
    """Return a hash of the values in a recommendation's JSON text, apart from its checksum.

    The hash does not depend on spaces, line endings, the order of the keys, or whether 1.0 is written as 1.
    """
    values = json.loads(text, parse_float=_plain_number)
    values.pop(CHECKSUM, None)
    return "sha256:" + hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _plain_number(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() else number


def check_checksum(content: Mapping[str, Any]) -> None:
    if CHECKSUM in content and content[CHECKSUM] != checksum(json.dumps(content)):
        raise ValueError(
            f"its content does not match its checksum; if you edited it on purpose, remove the key '{CHECKSUM}'"
        )


def check_fields(rule: DecisionRule) -> None:
    """Check that the members, weights, thresholds and options have valid values that fit one another."""
    names = (*rule.members, *rule.left_out)
    if not rule.members or not all(isinstance(name, str) for name in names):
        raise ValueError("'members' must list at least one member, by name")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the member '{repeated[0]}' is listed twice")
    if rule.weights.shape != (len(rule.members),) or not np.isfinite(rule.weights).all():
        raise ValueError("'weights' must hold a finite number for each of 'members'")
    gains, rates = rule.gains, rule.answer_rates
    if gains is not None and (set(gains.shape) != {len(rule.classes)} or not np.isfinite(gains).all()):
        raise ValueError("'gains' must hold a finite number for each class or each pair of classes")
    if rates is not None and (rates.shape != rule.weights.shape or not np.all((rates >= 0) & (rates <= 1))):
        raise ValueError("'answer_rates' must hold a number from 0 to 1 for each of 'members'")
    if rule.n_samples is not None and rule.n_samples.shape != (len(rule.members), 2):
        raise ValueError("'n_samples' must hold two numbers for each of 'members'")
    if rule.guarantee and len(rule.guarantee.answer_rates) != len(rule.members):
        raise ValueError("the guarantee must hold an answer rate for each of 'members'")
    if rule.fallbacks and len(rule.fallbacks.combiners) != len(rule.members):
        raise ValueError("'fallbacks' must hold a combiner for each of 'members'")
    if rule.fallbacks and rule.fallbacks.standby not in (None, *rule.left_out):
        raise ValueError("'standby' must be one of 'left_out'")
    if rule.baseline:
        rule.baseline.check(len(rule.members), _MAX_OPEN_CODES if rule.open else len(rule.classes))
    if rule.normalise not in (None, CUSTOM, *BUILT_IN):
        raise ValueError("'normalise' must be standard, none or custom")
    for name in ("soft", "logits", "scored_by_probabilities"):
        if not isinstance(getattr(rule, name), bool):
            raise ValueError(f"'{name}' must be true or false")


def check_learned_state(rule: DecisionRule) -> None:
    """Check what a built-in combiner has learned. This is the only protection for a file that has no checksum."""
    for name, value in rule.combiner.get_state().items():
        array = np.asarray(value)
        if (name.rpartition(".")[2], array.ndim) in _BY_MEMBER and len(array) != len(rule.members):
            raise ValueError(f"it lists {len(rule.members)} members, but '{name}' was learned for {len(array)}")
        if array.dtype.kind != "f":
            continue
        if array.ndim == 2:
            # A whole row of NaN is how a combiner records that a member gave no confidences.
            array = array[~np.isnan(array).all(axis=1)]
        if np.isnan(array).any() or np.any(np.abs(array[np.isfinite(array)]) > _LARGEST_LEARNED):
            raise ValueError(f"the learned array '{name}' holds NaN or an impossibly large number")
    if not _can_combine(rule):
        raise ValueError("the learned arrays are invalid, or do not fit its members and classes")
    if rule.fallbacks:
        # Only the number of members matters to the checks, and not which member a fallback lacks.
        size = len(rule.members) - (rule.fallbacks.standby is None)
        smaller = replace(rule, members=rule.members[:size], weights=rule.weights[:size], fallbacks=None)
        for combiner in rule.fallbacks.combiners:
            check_learned_state(replace(smaller, combiner=combiner))


def _can_combine(rule: DecisionRule) -> bool:
    """Return whether the rule's combiner gives probabilities for two made-up rows of answers."""
    n_members, n_classes = len(rule.members), len(rule.classes)
    codes = np.repeat([[0], [n_classes - 1]], n_members, axis=1)
    probabilities = (0.5 * (codes[..., None] == np.arange(n_classes)) + 0.5 / n_classes) if rule.soft else None
    p = Predictions(codes, np.full(2, ABSTAIN), rule.classes, rule.members, rule.weights, probabilities)
    if rule.open:
        p = Predictions.from_answers(codes, names=rule.members)
    try:
        with collecting_notes(), np.errstate(all="ignore"):
            return bool(np.isfinite(rule.combiner.probabilities(p.with_rows(slices=["", ""]))).all())
    except (ValueError, TypeError, LookupError, AttributeError):
        return False
