"""`python -m benchmarks.sampling` measures early stopping, and audits of repeated samples, on simulated models."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import mcsx

# For each kind of task: the model's skill, the number of wrong answers, and how evenly they share the mistakes.
TASKS = {
    "easy, open answers": (3.0, 30, 0.1),
    "medium, open answers": (1.0, 30, 0.1),
    "hard, open answers": (-1.0, 30, 0.1),
    "hard, scattered mistakes": (-1.0, 30, 1.0),
    "four choices": (1.5, 3, 0.5),
    "yes or no": (1.5, 1, 1.0),
}
# Each model's skill and number of samples.
PANELS = {
    "a weak model has most samples": [(2.0, 2), (1.5, 2), (-0.5, 20)],
    "equal models": [(1.0, 8)] * 3,
    "unequal models": [(2.0, 8), (1.0, 8), (0.0, 8), (-1.0, 8)],
}


def simulate(
    rng: np.random.Generator,
    difficulty: np.ndarray,
    skill: float,
    n_samples: int,
    n_wrong: int = 30,
    evenness: float = 0.1,
) -> np.ndarray:
    """Draw questions × samples of one model's answers, where 0 is right.

    Each question has its own chance of a right answer and its own favourite mistakes, so that a model is often
    consistently wrong, as language models are.
    """
    right = 1 / (1 + np.exp(difficulty + rng.normal(0, 1.5, len(difficulty)) - skill))
    wrong = rng.dirichlet(np.full(n_wrong, evenness), len(difficulty)) * (1 - right[:, None])
    bounds = np.column_stack([right, wrong[:, :-1]]).cumsum(axis=1)
    return (rng.random((len(difficulty), n_samples, 1)) > bounds[:, None]).sum(axis=2)


def vote(samples: np.ndarray) -> np.ndarray:
    """Take a plain vote. A tie goes to the answer that was drawn first."""
    votes = (samples[:, :, None] == samples[:, None, :]).sum(axis=2)
    return samples[np.arange(len(samples)), votes.argmax(axis=1)]


def early_stopping(n_questions: int = 10_000) -> None:
    print(
        "| task | 1 sample | vote of 40 | samples drawn | change (points) | with batches of 4 | fixed vote, same cost |"
    )
    for name, (skill, n_wrong, evenness) in TASKS.items():
        rng = np.random.default_rng(0)
        samples = simulate(rng, rng.normal(0, 2, n_questions), skill, 40, n_wrong, evenness)
        results = [mcsx.self_consistency(partial(next, iter(row))) for row in samples.tolist()]
        batched = [mcsx.self_consistency(partial(next, iter(row))) for row in samples.reshape(-1, 10, 4).tolist()]
        full, n_drawn = vote(samples) == 0, np.mean([result.n_samples for result in results])
        changes = 100 * (np.array([result.answer == 0 for result in results], float) - full)
        fixed = 100 * (np.mean(vote(samples[:, : round(n_drawn)]) == 0) - full.mean())
        print(
            f"| {name} | {np.mean(samples == 0):.1%} | {full.mean():.1%} | {n_drawn:.1f} | {changes.mean():+.2f} ± "
            f"{changes.std() / n_questions**0.5:.2f} | {np.mean([result.n_samples for result in batched]):.1f} | "
            f"{fixed:+.2f} |",
            flush=True,
        )


def long_table(models: list[np.ndarray], rng: np.random.Generator) -> pd.DataFrame:
    """Write the models' samples with one line each. Renumber the answers, so that no tie favours the right one."""
    numbers = rng.permuted(np.tile(np.arange(100), (len(models[0]), 1)), axis=1)
    tables = []
    for index, samples in enumerate(models):
        question, sample = np.indices(samples.shape).reshape(2, -1)
        answers = numbers[question, samples.ravel()]
        columns = {"question": question, "model": f"m{index}", "sample": sample, "answer": answers}
        tables.append(pd.DataFrame(columns | {"gold": numbers[question, 0]}))
    return pd.concat(tables, ignore_index=True)


def audits(n_audited: int = 500, n_new: int = 3000, n_runs: int = 3) -> None:
    print("| models | saved rule | best model's vote | vote of all samples | vote of the models' votes |")
    for name, panel in PANELS.items():
        scores = []
        for seed in range(n_runs):
            rng = np.random.default_rng(seed)
            difficulty = rng.normal(0, 2, n_audited + n_new)
            models = [simulate(rng, difficulty, skill, n_samples) for skill, n_samples in panel]
            table = long_table(models, rng)
            audited, new = (
                mcsx.read_predictions(table[rows], open=True)
                for rows in (table.question < n_audited, table.question >= n_audited)
            )
            votes = np.column_stack([vote(samples[n_audited:]) for samples in models])
            pooled = vote(np.hstack(models)[n_audited:])
            is_right = mcsx.audit(audited).recommendation.predict(new) == new.y
            scores.append(
                [is_right.mean(), (votes == 0).mean(axis=0).max(), np.mean(pooled == 0), np.mean(vote(votes) == 0)]
            )
        print(f"| {name} | " + " | ".join(f"{score:.1%}" for score in np.mean(scores, axis=0)) + " |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    audits()
    early_stopping()
