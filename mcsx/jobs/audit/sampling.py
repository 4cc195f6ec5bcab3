"""Replay the members' recorded samples, to measure what fewer samples and early stopping would lose.

The samples are replayed in several random orders, because the recorded order is only one of many that are as likely.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.search import CrossValidator
from mcsx.maths.stats.stopping import replay_early_stopping
from mcsx.predictions.samples import NOT_DRAWN, commonest, count_drawn, running_votes, shuffled

# The numbers of samples that are reported, apart from the largest number that was recorded.
_SIZES = (1, 3, 5, 10, 20, 40, 100, 200, 500)
# The number of random orders falls from the first to the second number as there are more rows to average over.
_MOST_ORDERS, _FEWEST_ORDERS = 20, 2
_ENOUGH_REPLAYS = 10_000


def _orders(samples: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for _ in range(np.clip(_ENOUGH_REPLAYS // len(samples), _FEWEST_ORDERS, _MOST_ORDERS)):
        yield shuffled(samples, rng)


def _sampled_members(validator: CrossValidator) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the rows × samples of each member that has several samples, on the scored rows."""
    p = validator.p
    if p.samples is None:
        return
    for member, name in enumerate(p.names):
        samples = p.samples[validator.rows, member]
        if (most := count_drawn(samples).max()) > 1:
            yield name, samples[:, :most]


def _sizes(samples: np.ndarray) -> list[int]:
    return [*(size for size in _SIZES if size < samples.shape[-1]), samples.shape[-1]]


def _compare(validator: CrossValidator, accuracy: np.ndarray, with_all: np.ndarray) -> dict[str, float]:
    """Average each row's accuracy, and give its loss against using all the samples, with a 95% interval."""
    weights = validator.p.relative_weights[validator.rows]
    loss, low, high = validator.scorer.estimate_mean(with_all - accuracy, weights).interval().values()
    return {"accuracy": float(np.average(accuracy, weights=weights)), "loss": loss, "low": low, "high": high}


def sample_size_records(
    validator: CrossValidator, ensembles: list[Combination] | None, seed: int
) -> list[dict[str, Any]]:
    """Score the vote of each member's samples, for several limits on their number.

    `ensembles` holds the ensemble that was fitted in each fold. It is scored too, with the limit on all its members,
    and its records have no member's name.
    """
    truth = validator.p.truth[validator.rows]
    curves = {}
    for name, samples in _sampled_members(validator):
        sizes = _sizes(samples)
        is_right = [
            [leader == truth for size, (leader, _, _) in enumerate(running_votes(order), 1) if size in sizes]
            for order in _orders(samples, seed)
        ]
        curves[name] = sizes, np.mean(is_right, axis=0)
    if curves and ensembles:
        curves = {"": _ensemble_curve(validator, ensembles, seed), **curves}
    return [
        {"member": name, "samples": size, **_compare(validator, accuracy, accuracies[-1])}
        for name, (sizes, accuracies) in curves.items()
        for size, accuracy in zip(sizes, accuracies, strict=True)
    ]


def _ensemble_is_right(validator: CrossValidator, ensembles: list[Combination], samples: np.ndarray) -> np.ndarray:
    """Return whether the ensembles get each held-out row right, when the members have only these samples."""
    p = replace(validator.p, codes=commonest(samples), samples=samples)
    outcomes = CrossValidator(validator.scorer.objective, p, validator.folds).outcomes(ensembles)
    return outcomes.decisions == outcomes.truth


def _ensemble_curve(validator: CrossValidator, ensembles: list[Combination], seed: int) -> tuple[list[int], np.ndarray]:
    samples = validator.p.samples
    assert samples is not None
    is_right, sizes = partial(_ensemble_is_right, validator, ensembles), _sizes(samples)
    with_fewer = [[is_right(order[..., :size]) for size in sizes[:-1]] for order in _orders(samples, seed)]
    return sizes, np.vstack([np.mean(with_fewer, axis=0), is_right(samples)])


def early_stopping_records(
    validator: CrossValidator, ensembles: list[Combination] | None, seed: int
) -> list[dict[str, Any]]:
    """Measure how many of each member's samples `self_consistency` would draw, and how much accuracy it would lose.

    The record without a member's name is for `ensembles`, when the sampling of each of their members stops early.
    """
    truth = validator.p.truth[validator.rows]
    replays = {}
    for name, samples in _sampled_members(validator):
        by_order = [replay_early_stopping(order) for order in _orders(samples, seed)]
        n_drawn, early, full = np.swapaxes(by_order, 0, 1)
        replays[name] = count_drawn(samples), *np.mean([n_drawn, early == truth, full == truth], axis=1)
    if replays and ensembles:
        replays = {"": _replay_ensemble(validator, ensembles, seed), **replays}
    mean = partial(np.average, weights=validator.p.relative_weights[validator.rows])
    return [
        {"member": name, "recorded": float(mean(n_recorded)), "drawn": float(mean(n_drawn))}
        | _compare(validator, accuracy, with_all)
        for name, (n_recorded, n_drawn, accuracy, with_all) in replays.items()
    ]


def _replay_ensemble(validator: CrossValidator, ensembles: list[Combination], seed: int) -> tuple[np.ndarray, ...]:
    """Return each held-out row's samples recorded and drawn, and its accuracy with the drawn ones and with all."""
    samples = validator.p.samples
    assert samples is not None
    is_right = partial(_ensemble_is_right, validator, ensembles)
    is_used = np.zeros(samples.shape[:2], dtype=bool)
    for (_, rows), ensemble in zip(validator.folds, ensembles, strict=True):
        is_used[np.ix_(rows, np.array(ensemble.selection.members))] = True

    def count_used(samples: np.ndarray) -> np.ndarray:
        return (count_drawn(samples) * is_used).sum(axis=1)[validator.rows]

    by_order = []
    for order in _orders(samples, seed):
        n_drawn = np.column_stack([replay_early_stopping(member)[0] for member in order.swapaxes(0, 1)])
        stopped = np.where(np.arange(order.shape[2]) < n_drawn[..., None], order, NOT_DRAWN)
        by_order.append([count_used(stopped), is_right(stopped)])
    return count_used(samples), *np.mean(by_order, axis=0), is_right(samples)
