"""`python -m benchmarks.monitoring [RUNS]` measures the monitor's false alarms, and how often it finds the cause."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import mcsx

SHIFT = Path(__file__).parents[2] / "shared" / "data" / "shift"
BATCHES_PER_AUDIT = 4


@dataclass(frozen=True)
class Design:
    """A kind of data. The members' errors depend on one another, because hard rows are hard for all of them."""

    name: str
    members: int = 5
    classes: int = 2
    audited: int = 2000
    rows: int = 1000
    group_size: int = 1
    cascade: bool = False
    logs_all: bool = False
    labelled: bool = False

    def draw(
        self, rows: int, skills: np.ndarray, rng: np.random.Generator, harder: float = 0, skew: float = 0
    ) -> mcsx.Predictions:
        """Draw rows. `harder` lowers every member's skill, and `skew` is a share of rows moved to the first class."""
        groups = np.arange(rows) // self.group_size
        y = (rng.integers(self.classes, size=rows) * (rng.random(rows) >= skew))[groups]
        noise = rng.normal(size=(2, rows, self.members, self.classes))
        shared = rng.normal(size=(rows, 1, self.classes))[groups]
        scores = 0.6 * shared + 0.8 * np.sqrt(0.5) * (noise[0] + noise[1][groups])
        scores[np.arange(rows), :, y] += skills - harder
        ranked = np.sort(scores, axis=2)
        return mcsx.Predictions.from_labels(
            scores.argmax(axis=2),
            y,
            classes=range(self.classes),
            groups=groups if self.group_size > 1 else None,
            confidences=ranked[..., -1] - ranked[..., -2] if self.cascade else None,
        )

    def deploy(self, rng: np.random.Generator) -> tuple[mcsx.Recommendation, np.ndarray]:
        """Audit members with 75% to 92% accuracy. Return the recommendation and the members' skills."""
        skills = rng.uniform(1, 2, self.members) + 0.75 * np.log(self.classes / 2)
        p = self.draw(self.audited, skills, rng)
        if self.cascade:
            return mcsx.audit(p, costs=list(np.exp(skills)), budget=np.exp(skills).sum() / 2).recommendation, skills
        return mcsx.audit(p, keep=self.members, folds=2).recommendation, skills

    def monitor(self, rule: mcsx.Recommendation, q: mcsx.Predictions) -> mcsx.Monitoring:
        """Monitor what production would log: few labels or none, and only the answers that the rule needs."""
        truth = np.where(np.arange(q.n_rows) < 200 * self.labelled, q.truth, -1)
        return mcsx.monitor(
            rule, replace(q, codes=np.where(rule.consulted(q) | self.logs_all, q.codes, -1), truth=truth)
        )


DESIGNS = (
    Design("5 members, 2 classes"),
    Design("3 members, 2 classes", members=3),
    Design("5 members, 10 classes", classes=10),
    Design("300 audited rows, batches of 5,000", audited=300, rows=5000),
    Design("groups of 10 rows", group_size=10),
    Design("a cascade", cascade=True),
    Design("a cascade, with all answers logged", cascade=True, logs_all=True),
    Design("200 labels", labelled=True),
)


def with_a_fifth_changed(q: mcsx.Predictions, name: str, rng: np.random.Generator) -> mcsx.Predictions:
    """Replace a random fifth of one member's answers with another class."""
    codes, member, rows = q.codes.copy(), q.names.index(name), rng.permutation(q.n_rows)[: q.n_rows // 5]
    codes[rows, member] = (codes[rows, member] + rng.integers(1, q.n_classes, len(rows))) % q.n_classes
    return replace(q, codes=codes)


def simulate(design: Design, runs: int) -> str:
    counts: Counter[str] = Counter()
    for seed in range(runs // BATCHES_PER_AUDIT):
        rng = np.random.default_rng(seed)
        rule, skills = design.deploy(rng)
        for _ in range(BATCHES_PER_AUDIT):
            q, name = design.draw(design.rows, skills, rng), str(rng.choice(rule.members))
            counts["false alarm"] += design.monitor(rule, q).alarm
            found = design.monitor(rule, with_a_fifth_changed(q, name, rng))
            counts.update(alarm=found.alarm, named=found.changed == [name], wrong=bool(set(found.changed) - {name}))
            counts["three"] += len(rule.members) >= 3
            shift = {"harder": rng.uniform(0.2, 0.8)} if rng.random() < 0.5 else {"skew": rng.uniform(0.1, 0.4)}
            found = design.monitor(rule, design.draw(design.rows, skills, rng, **shift))
            counts.update(rows=found.cause == "rows", blamed=bool(found.changed))
    columns = ("three", "false alarm", "alarm", "named", "wrong", "rows", "blamed")
    return " | ".join([design.name, *(f"{counts[column] / runs:.1%}" for column in columns)])


def real_shifts(runs: int, folder: Path = SHIFT) -> Iterator[str]:
    answers = pd.read_csv(folder / "llm-drift.csv.gz", dtype=str)
    for task, lines in answers.groupby("task"):
        table = lines.pivot(index=["question", "class"], columns="model", values="answer").reset_index("class")
        march = table[["gpt-4-0314", "gpt-3.5-turbo-0301", "class"]].set_axis(["gpt-4", "gpt-3.5", "class"], axis=1)
        june = march.assign(**{"gpt-4": table["gpt-4-0613"]})
        is_audited = np.random.default_rng(0).random(len(table)) < 0.5
        rule = mcsx.audit(mcsx.read_predictions(march[is_audited])).recommendation
        for month, new in (("March", march), ("June", june)):
            found = mcsx.monitor(rule, new[~is_audited].drop(columns="class"))
            yield f"{task}, GPT-4 in {month}, keeping {', '.join(rule.members)}: {found.findings()[0]}"

    images = pd.read_csv(folder / "cifar10.csv.gz")
    splits = {name: mcsx.read_predictions(rows.drop(columns="split")) for name, rows in images.groupby("split")}
    for method in ("audit", "consensus"):
        outcomes: dict[str, Counter[str]] = {}
        for seed in range(max(runs // 50, 1)):
            rng = np.random.default_rng(seed)
            audited, *batches = map(
                splits["cifar10"].take_rows, np.split(rng.permutation(10_000), range(5000, 10_000, 1000))
            )
            rule = getattr(mcsx, method)(audited).recommendation
            name = str(rng.choice(rule.members))
            cases = [("unchanged", q) for q in batches]
            cases += [("a fifth changed", with_a_fifth_changed(q, name, rng)) for q in batches]
            cases += [(split, q) for split, q in splits.items() if split != "cifar10"]
            for case, q in cases:
                found = mcsx.monitor(rule, replace(q, truth=np.full(q.n_rows, -1)))
                outcomes.setdefault(case, Counter())["that member" if found.changed == [name] else found.cause] += 1
        yield from (f"CIFAR-10, {method}, {case}: {dict(causes)}" for case, causes in outcomes.items())


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    n_runs = int(sys.argv[1]) if sys.argv[1:] else 100
    print(
        "| data | 3 or more kept | false alarm | member changed: alarm | names it | names another "
        "| rows changed: says so | names a member |\n|---|" + "---:|" * 7
    )
    for each in DESIGNS:
        print(f"| {simulate(each, n_runs)} |", flush=True)
    if SHIFT.is_dir():
        print("", *real_shifts(n_runs), sep="\n")
