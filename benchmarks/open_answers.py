"""`python -m benchmarks.open_answers [SEEDS]` measures audits and consensuses of open answers, on real and on noise."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mcsx

DATA = Path(__file__).parents[2] / "shared" / "data" / "open-answers"
N_LABELS = 100


def real_panels() -> Iterator[tuple[str, mcsx.Predictions]]:
    math = mcsx.read_predictions(DATA / "zeroeval-math-l5.csv.gz", open=True)
    yield "math-l5", math
    yield "math-l5 without o1", math.take_members([not name.startswith("o1") for name in math.names])
    yield "gsm", mcsx.read_predictions(DATA / "zeroeval-gsm.csv.gz", open=True)


def measure(p: mcsx.Predictions, seed: int) -> dict[str, float]:
    """Return the audit's held-out accuracies, and the accuracy of a consensus on the rows that have no label."""
    audit = mcsx.audit(p, seed=seed)
    is_labelled = np.random.default_rng(seed).permutation(p.n_rows) < N_LABELS
    consensus = mcsx.consensus(mcsx.Predictions.from_answers(p.labels, np.where(is_labelled, p.y, None)), seed=seed)
    return {
        "best member": audit.held_out["best_single"],
        "vote": audit.held_out["vote_of_all"],
        "audit, 5 members": audit.held_out["recommended"],
        "audit, 10 members": audit.by_size[10],
        f"consensus, {N_LABELS} labels": float(np.mean((consensus.labels == p.y)[~is_labelled])),
    }


def with_noise(p: mcsx.Predictions, seed: int) -> mcsx.Predictions:
    """Keep one random member, and add nine that give other members' answers to the wrong questions."""
    rng = np.random.default_rng(seed)
    real, *others = p.labels.T[rng.choice(p.n_members, 10, replace=False)]
    return mcsx.Predictions.from_answers(np.column_stack([real, *map(rng.permutation, others)]), p.y)


def main(n_seeds: int) -> None:
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    for name, p in real_panels():
        print(name)
        runs = [measure(p, seed) for seed in range(n_seeds)]
        for method in runs[0]:
            values = 100 * np.array([run[method] for run in runs])
            print(f"  {method:<22} {values.mean():.2f}%  ({values.min():.2f} to {values.max():.2f})")
        verdicts = Counter(mcsx.audit(with_noise(p, seed)).verdict for seed in range(4 * n_seeds))
        print(f"  verdicts on one member plus noise: {dict(verdicts)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
