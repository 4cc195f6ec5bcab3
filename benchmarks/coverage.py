"""`python -m benchmarks.coverage [RUNS]` measures how often an audit's 95% interval holds the true gain."""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.metrics import accuracy_score, roc_auc_score

import mcsx

N_MEMBERS = 6
NEW_ROWS = 100_000


@dataclass(frozen=True)
class Design:
    """A kind of data. `skew` is the standard deviation of the logarithm of the row weights."""

    rows: int
    objective: str = "accuracy"
    positives: float = 0.5
    skew: float = 0

    def draw(self, rows: int, skills: np.ndarray, rng: np.random.Generator) -> mcsx.Predictions:
        y = rng.permutation(np.arange(rows) < round(rows * self.positives)).astype(int)
        shared_noise = rng.normal(size=(rows, 1))
        noise = 0.6 * shared_noise + 0.8 * rng.normal(size=(rows, N_MEMBERS))
        log_odds = skills * (skills * (y[:, None] - 0.5) + noise) + np.log(self.positives / (1 - self.positives))
        # Hard rows tend to weigh more, so the few heavy rows are not typical of the others.
        hardness = -shared_noise[:, 0] * np.sign(y - 0.5)
        weights = np.exp(self.skew * (0.5 * hardness + 0.87 * rng.normal(size=rows))) if self.skew else None
        return mcsx.Predictions.from_probabilities(expit(log_odds), y, row_weights=weights)

    def score(self, p: mcsx.Predictions, probabilities: np.ndarray) -> float:
        if self.objective == "roc_auc":
            return roc_auc_score(p.y, probabilities, sample_weight=p.row_weights)
        return accuracy_score(p.y, probabilities > 0.5, sample_weight=p.row_weights)


DESIGNS = (
    Design(300),
    Design(300, skew=2),
    Design(1000, skew=1),
    Design(3000, skew=1.5),
    Design(300, "roc_auc", positives=0.03),
    Design(2000, "roc_auc", positives=0.03),
)


def audit_and_true_gain(design: Design, seed: int) -> tuple[mcsx.Audit, float]:
    """Audit one sample. Return the audit, and the gain of its recommendation over its best member on new rows."""
    rng = np.random.default_rng(seed)
    skills = rng.uniform(0.8, 2, N_MEMBERS)
    p, new = design.draw(design.rows, skills, rng), design.draw(NEW_ROWS, skills, rng)
    audit = mcsx.audit(p, objective=design.objective)
    best_member = new.probabilities[:, p.names.index(audit.best_single), 1]
    ensemble = audit.recommendation.predict_proba(new)[:, 1]
    return audit, design.score(new, ensemble) - design.score(new, best_member)


def table_row(design: Design, runs: int) -> str:
    is_covered, is_warned = np.zeros((2, runs), dtype=bool)
    for seed in range(runs):
        audit, true_gain = audit_and_true_gain(design, seed)
        is_covered[seed] = audit.gain["low"] <= true_gain <= audit.gain["high"]
        is_warned[seed] = any("effective rows" in note for note in audit.notes)
    cells = [f"{np.sum(is_covered & chosen)} of {chosen.sum()}" for chosen in (~is_warned, is_warned)]
    return f"| {design} | {' | '.join(cells)} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    print("| data | covered, without the note | covered, with the note |\n|---|---:|---:|")
    for design in DESIGNS:
        print(table_row(design, int(sys.argv[1]) if sys.argv[1:] else 80), flush=True)
