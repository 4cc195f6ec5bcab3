import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from support import labelled, shared

import mcsx
from mcsx import McsxError, Predictions, toolkit
from mcsx.jobs.audit.cost_page import frontier_rows
from mcsx.jobs.audit.page import member_rows
from mcsx.maths.pooling.cascades import Step, efficient_stops
from mcsx.maths.pooling.voting import members_asked
from mcsx.readers.costs import member_costs

COSTS = {"small": 1, "medium": 8, "large": 30}
QUICK = {"folds": 2, "selectors": "stepwise"}


def services(rows=1500, seed=0, classes=3):
    """Simulate three services of increasing accuracy. Each service reports its confidence on a different scale."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    logits = np.eye(classes)[y][:, None] * np.array([1.6, 1.9, 2.3])[:, None] + rng.normal(size=(rows, 3, classes))
    top = np.sort(logits, axis=2)
    margins = (top[..., -1] - top[..., -2]) * [1, 100, 0.01]
    return Predictions.from_labels(logits.argmax(axis=2), y, names=list(COSTS), confidences=margins)


def blanked(p, asked):
    """Return the predictions with every answer and confidence removed where `asked` is False."""
    return replace(toolkit.overruled(p, ~asked, toolkit.ABSTAIN), confidences=np.where(asked, p.confidences, np.nan))


@pytest.fixture(scope="module")
def audit():
    return mcsx.audit(services(), costs=COSTS, **QUICK)


NEW = services(6000, seed=1)


def test_the_plan_matches_the_best_member_for_less_and_reports_its_true_cost(audit):
    cost = np.mean(audit.recommendation.consulted(NEW) @ list(COSTS.values()))
    assert cost < 10
    assert np.mean(audit.recommendation.predict(NEW) == NEW.y) > NEW.correct[:, 2].mean() - 0.02
    assert audit.pricing.cost["mean"] == pytest.approx(cost, rel=0.3)
    assert audit.pricing.saving["low"] > 0.6
    assert audit.selected[0] == "small"
    assert re.search(".*".join(audit.selected), audit.findings()[1])
    assert {row["kind"] for row in audit.pricing.frontier} == {"single member", "fixed subset", "cascade"}


@pytest.mark.parametrize("objective", ["accuracy", "macro_f1", "log_loss", "roc_auc"])
def test_a_budget_is_kept_and_no_decision_reads_an_answer_that_was_not_asked_for(objective):
    saved = mcsx.audit(services(), costs=COSTS, budget=12, objective=objective, **QUICK).recommendation
    asked = saved.consulted(NEW)
    assert 4 < np.mean(asked @ list(COSTS.values())) < 12 * 1.05
    assert np.array_equal(saved.predict_proba(blanked(NEW, asked)), saved.predict_proba(NEW))
    assert np.mean(saved.predict(blanked(NEW, asked)) == NEW.y) > NEW.correct[:, 2].mean()


@pytest.mark.parametrize("objective", ["accuracy", "roc_auc"])
def test_each_name_on_the_frontier_gives_exactly_that_plan(objective):
    p, options = services(300), {"costs": COSTS, "objective": objective, **QUICK}
    frontier = mcsx.audit(p, budget=12, **options).pricing.frontier
    assert len({row["plan"] for row in frontier}) == len(frontier)
    for row in {row["kind"]: row for row in frontier if row["recommended"] == "no"}.values():
        chosen = mcsx.audit(p, plan=row["plan"], **options)
        assert chosen.pricing.recommended == row | {"recommended": "yes"}
        assert chosen.scores["recommended"] == row["score"]
        prices = [COSTS[name] for name in chosen.recommendation.members]
        asked = chosen.recommendation.consulted(p)[:, [p.names.index(name) for name in chosen.selected]]
        assert np.mean(asked @ prices) == pytest.approx(row["price"])
        assert row["plan"] in chosen.findings()[0]


def test_the_recommended_plan_leads_the_table_and_is_what_the_curve_scores(audit):
    row = audit.pricing.recommended
    assert row["score_low"] < row["score"] == audit.scores["recommended"] < row["score_high"]
    assert frontier_rows(audit)[0]["plan"] == row["plan"]
    assert audit.result.curves["by_members_kept/accuracy"].mean.tolist() == [row["score"]]


def test_the_interval_of_the_saved_plans_price_holds_its_cost_on_new_batches(audit):
    row = audit.pricing.recommended
    costs = audit.recommendation.consulted(NEW) @ list(COSTS.values())
    batches = np.random.default_rng(0).choice(costs, (400, audit.n_rows)).mean(axis=1)
    assert np.mean((row["price_low"] <= batches) & (batches <= row["price_high"])) > 0.9
    assert row["price_high"] - row["price_low"] < 8 * batches.std()
    assert f"{row['price_low']:.3g} to {row['price_high']:.3g}" in " ".join(audit.findings())


@pytest.mark.parametrize("objective", ["accuracy", "roc_auc", "f1"])
def test_no_interval_of_a_proportion_passes_one(objective):
    y = np.arange(100) % 2
    labels = np.column_stack([y, y, y])
    labels[[0, 1, 2, 3, 4], [0, 0, 1, 1, 2]] ^= 1
    p = Predictions.from_labels(labels, y, names=list(COSTS))
    pricing = mcsx.audit(p, costs=[0, 8, 30], objective=objective, **QUICK).pricing
    assert max(row["score_high"] for row in pricing.frontier) == pytest.approx(1)
    assert pricing.saving["high"] <= 1


def test_the_reasons_give_each_members_step_or_the_budget_that_left_it_out():
    audit = mcsx.audit(services(600), costs={"small": 1, "medium": 2, "large": 5000}, budget=3, **QUICK)
    reasons = {record["member"]: record["reason"] for record in audit.members}
    assert "budget of 3" in reasons["large"]
    for number, step in enumerate(audit.pricing.steps, 1):
        assert re.search(f"step {number} .*{step['reached']:.0%}", reasons[step["member"]])


def test_on_noise_no_plan_gains():
    p = services(600)
    noise = replace(p, truth=np.roll(p.truth, 1))
    assert mcsx.audit(noise, costs=COSTS, budget=39, **QUICK).verdict != "shown"


def test_without_confidences_a_cascade_asks_more_members_when_the_first_two_disagree():
    p = replace(labelled(3000, 5), confidences=None)
    saved = mcsx.audit(p, costs=[1, 1, 1, 1, 1], budget=3, **QUICK).recommendation
    first, second = (p.codes[:, p.names.index(name)] for name in saved.members[:2])
    asked = saved.consulted(p).sum(axis=1)
    assert asked[first != second].mean() > asked[first == second].mean() + 0.5


def test_the_cost_and_utility_of_each_set_of_thresholds_match_a_row_by_row_simulation():
    rng = np.random.default_rng(0)
    costs = rng.exponential([[1], [3], [5]], (3, 80))
    steps = [Step(cost, rng.choice([-1, 0.4, 0.6, 0.9], 80), rng.random(80) + cost / 20) for cost in costs]
    shares = rng.dirichlet(np.ones(80))

    def followed(thresholds):
        ends = [next((j for j, t in enumerate(thresholds) if steps[j].certainty[row] >= t), 2) for row in range(80)]
        spent = costs.cumsum(axis=0)[ends, range(80)]
        spread = np.sqrt(shares @ (spent - shares @ spent) ** 2)
        return shares @ [steps[end].worth[row] for row, end in enumerate(ends)], shares @ spent, spread

    stops = efficient_stops(steps, shares)
    assert np.allclose(
        [followed(row) for row in stops.thresholds], np.column_stack([stops.worth, stops.cost, stops.spread])
    )
    for worth, cost, _ in map(followed, product([0, 0.5, 0.7, 2], repeat=2)):
        assert stops.worth[stops.cost <= cost + 1e-9].max() >= worth - 1e-9


def test_functions_are_called_only_on_the_rows_that_need_them_and_a_failure_passes_rows_on(audit):
    calls, saved = {}, audit.recommendation

    def service(name):
        def answer(rows):
            calls[name] = rows
            return NEW.labels[rows, NEW.names.index(name)], NEW.confidences[rows, NEW.names.index(name)]

        return answer

    members = {name: service(name) for name in COSTS}
    assert np.array_equal(saved.predict(saved.ask(members, list(range(NEW.n_rows)))), saved.predict(NEW))
    assert all(
        rows == np.flatnonzero(saved.consulted(NEW)[:, NEW.names.index(n)]).tolist() for n, rows in calls.items()
    )
    with pytest.warns(mcsx.McsxWarning, match="'small'.*ZeroDivisionError"):
        answers = saved.ask(members | {"small": lambda rows: 1 / 0}, np.arange(50))
    assert len(calls[saved.members[1]]) == 50
    assert None not in saved.predict(answers)


def test_fitted_models_make_a_cascade_of_probabilities():
    X, y = load_breast_cancer(return_X_y=True)
    models = {"stump": DecisionTreeClassifier(max_depth=1).fit(X, y), "bayes": GaussianNB().fit(X, y)}
    held_out = {name: cross_val_predict(model, X, y, method="predict_proba") for name, model in models.items()}
    saved = mcsx.audit(Predictions.from_probabilities(held_out, y), costs=[1, 10], budget=6, **QUICK).recommendation
    assert not saved.ask(models, X).answered.all()
    assert np.array_equal(saved.to_classifier(models).predict(X), saved.predict(Predictions.from_estimator(models, X)))


def table(p):
    confidences = pd.DataFrame(p.confidences, columns=[f"{name}:confidence" for name in p.names])
    return p.to_frame().join(confidences).assign(y=p.y)


def test_the_commands_plan_from_files_and_apply_to_one_with_the_unasked_answers_blank(cli):
    table(services()).to_csv("answers.csv", index=False)
    Path("costs.csv").write_text("member,cost\nlarge,30\nsmall,1\nmedium,8\n")
    said = cli(
        "audit", "answers.csv", "--costs", "costs.csv", "--budget", 5, "--folds", 2, "--no-tracking", "--out", "out"
    ).out
    assert "budget of 5" in said
    assert "frontier.csv" in Path("out/report.html").read_text()
    saved, new = mcsx.Recommendation.load("out"), NEW.take_rows(range(200))
    table(blanked(new, saved.consulted(new))).to_csv("new.csv", index=False)
    pd.read_csv("new.csv").assign(medium=None).to_csv("gaps.csv", index=False)
    assert "medium on " in cli("apply", "out", "gaps.csv").err
    assert "medium" not in cli("apply", "out", "new.csv", "--out", "decided.csv").err
    decided = pd.read_csv("decided.csv")
    assert decided.prediction.tolist() == saved.predict(new).tolist()
    assert decided["consulted:medium"].tolist() == saved.consulted(new)[:, 1].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"small": 1, "medium": 2}}, "no cost for large"),
        ({"costs": {"small": 1, "medium": 2, "lrage": 3}}, "Did you mean 'large'"),
        ({"costs": COSTS | {"small": -1}}, "cost of 'small' is -1"),
        ({"costs": [1, 2]}, "3 numbers"),
        ({"costs": COSTS, "budget": 0.5}, "budget of 0.5 .* 1, .*small"),
        ({"budget": 3}, "needs each member's cost"),
        ({"plan": "P1"}, "needs each member's cost"),
        ({"costs": COSTS, "plan": "P1", "budget": 3}, "only one"),
        ({"costs": COSTS, "plan": "P99", **QUICK}, r"'P99'.* P1 to P\d"),
    ],
)
def test_unusable_costs_get_a_message(options, message):
    with pytest.raises(McsxError, match=message):
        mcsx.audit(NEW, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("small,1,2\nmedium,8,3\nlarge,30,4\n", "must have a header"),
        ("smal,1\nmedium,8\nlarge,30\n", "Did you mean 'small'"),
        ("member,cost\nsmall,1\nsmall,2\n", "more than one cost"),
        ("member,cost\nsmall,cheap\nmedium,8\nlarge,30\n", "'cheap'.* number"),
        ('member,cost\nsmall,1\nmedium,8\nlarge,"2,500"\n', "'2,500'.* 2500"),
        ("member,cost\nsmall,$1\nmedium,€8\nlarge,$30\n", "mix the currencies"),
        ("member,cost\nsmall,1.25\nmedium,NaN\nlarge,30\n", "Line 3 .* has 'NaN'"),
        ("member,cost\nsmall,1.25\nmedium,8\nlarge,Infinity\n", "Line 4 .* has 'Infinity'"),
        ("member,cost\nsmall,1\n,8\n,30\n", "Line 3 .* no value in column 'member'"),
        ("member,cost\nsmall,\nmedium,8\nlarge,30\n", "small"),
    ],
)
def test_an_unusable_file_of_costs_gets_a_message(text, message):
    Path("costs.csv").write_text(text)
    with pytest.raises(McsxError, match=message):
        mcsx.audit(NEW, costs="costs.csv")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("costs.csv", "a,0.5\nb,2\n"),
        ("costs.csv", "a,$0.5\nb,$2\n"),
        ("costs.csv", "a;0,5\nb;2\n"),
        ("costs.tsv", "b\t2\na\t5e-1\n"),
        ("costs.csv", "model,dollars\na,0.5\nb,2\n"),
        ("costs.json", '{\n"b": 2,\n"a": 0.5\n}'),
        ("costs.json", '[{"member": "a", "cost": 0.5}, {"price": 2, "model": "b"}]'),
        ("costs.json", '{"member": "a", "cost": 0.5}\n{"member": "b", "cost": 2}\n'),
    ],
)
def test_a_file_of_costs_may_lack_a_header_or_be_json(file, text):
    Path(file).write_text(text)
    assert member_costs(file, ["a", "b"]).tolist() == [0.5, 2]


def test_members_with_numbers_for_names_need_no_header():
    Path("costs.csv").write_text("0,5\n1,3\n2,4\n")
    assert member_costs("costs.csv", ["2", "1", "0"]).tolist() == [4, 3, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1, "b": 2, "a": 3}', "'a' more than one cost"),
        ('{"a": 1, "b": true}', "'b'.* not a number"),
        ('{"a": {"input": 1}, "b": 2}', "'a'.* not a number"),
        ('{"a": 1, "b": NaN}', "'b' is nan"),
        ('{"a": 1,', "not valid JSON"),
        ("[1, 2]", "names"),
        ("3", "names"),
    ],
)
def test_unusable_json_costs_get_a_message(text, message):
    Path("costs.json").write_text(text)
    with pytest.raises(McsxError, match=message):
        member_costs("costs.json", ["a", "b"])


def test_an_empty_column_among_the_costs_is_ignored():
    Path("costs.csv").write_text(",member,cost\n,a,1\n,b,2\n")
    assert member_costs("costs.csv", ["a", "b"]).tolist() == [1, 2]


@pytest.mark.parametrize("order", [["member", "Price"], ["Price", "member"]])
def test_the_costs_may_stand_in_either_column(order):
    frame = pd.DataFrame({"member": ["2", "1"], "Price": [1, 2.5]})[order]
    frame.to_csv("costs.csv", index=False)
    for given in frame, "costs.csv":
        assert member_costs(given, ["1", "2"]).tolist() == [2.5, 1]


def test_confidences_help_without_costs_whatever_their_scale():
    p = services()
    variants = p, replace(p, confidences=np.log(p.confidences)), replace(p, confidences=None)
    original, rescaled, without = (mcsx.audit(q, **QUICK).scores["recommended"] for q in variants)
    assert original == rescaled
    assert original > without + 0.01


def test_confidences_in_whole_numbers_are_read_but_a_score_is_not():
    p = services(200)
    frame = p.to_frame().assign(small_confidence=np.minimum(p.confidences[:, 0], 2).astype(int), large_score=0.5, y=p.y)
    frame.assign(large_score=np.linspace(0, 1, 200)).to_csv("answers.csv", index=False)
    read = mcsx.read_predictions("answers.csv")
    assert read.names == p.names
    assert read.confidences[:, 0].tolist() == frame.small_confidence.tolist()
    assert np.isnan(read.confidences[:, 1:]).all()


@pytest.mark.parametrize("weights", [np.ones(6), np.array([1, 2.5, 0.5, 1, 0, 3])])
def test_the_vote_stops_as_soon_as_the_remaining_members_cannot_change_it(weights):
    p = labelled(30, 6, 3, abstain=0.15)

    def winner(said):
        return np.bincount(
            [s for s in said if s >= 0] + [2], [w for s, w in zip(said, weights, strict=False) if s >= 0] + [0]
        ).argmax()

    def needed(said):
        for asked in range(1, len(said)):
            futures = product(range(-1, 3), repeat=len(said) - asked)
            if said[:asked].max() >= 0 and len({winner([*said[:asked], *rest]) for rest in futures}) == 1:
                return asked
        return len(said)

    assert members_asked(p, weights) == pytest.approx(
        [np.mean([needed(row[:size]) for row in p.codes]) for size in range(1, 7)]
    )


def test_real_services_are_matched_for_half_the_price():
    p = mcsx.read_predictions(shared("priced/digit.csv.gz"))
    audit = mcsx.audit(p, costs=shared("priced/digit-costs.csv"), **QUICK)
    assert audit.pricing.saving["mean"] > 0.5
    assert audit.gain["high"] > 0


def lopsided(rows=2000, seed=0):
    """Simulate biased members: 'medium' predicts 1 too often, and 'large' predicts 0 too often."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    scores = (2 * y[:, None] - 1) * [0.6, 1.5, 1.6] + rng.normal(size=(rows, 3)) + [0, 1.5, -1]
    return Predictions.from_labels((scores > 0).astype(int), y, names=list(COSTS), confidences=abs(scores).round(1))


@pytest.mark.parametrize("silent", [(1,), (2,), (1, 2), (0, 1)])
def test_where_members_fail_the_plan_is_as_good_as_the_best_that_answered(silent):
    cascade, new = toolkit.build(mcsx.Combiner, "cascade", stop_at=1), lopsided(seed=1)
    cascade.fit(lopsided())
    answered = np.broadcast_to(~np.isin(range(3), silent), new.codes.shape)
    best = new.correct.mean(axis=0)[answered[0]].max()
    assert np.mean(cascade.decide(blanked(new, answered)) == new.truth) > best - 0.02


def test_with_rounded_confidences_the_plan_still_matches_the_best_member_by_auc():
    p = lopsided()
    audit = mcsx.audit(replace(p, confidences=p.confidences.round()), costs=COSTS, objective="roc_auc", **QUICK)
    assert audit.gain["mean"] > -0.012


@pytest.mark.parametrize("factor", [100, 0.001])
def test_confidences_on_another_scale_give_a_warning(audit, factor):
    with pytest.warns(mcsx.McsxWarning, match="confidences.*scale"):
        audit.recommendation.predict(replace(NEW, confidences=NEW.confidences * factor))


def test_the_headline_gives_the_saved_plans_own_price_and_a_fixed_subset_costs_its_members_sum(audit):
    price = np.mean(audit.recommendation.consulted(services()) @ list(COSTS.values()))
    assert audit.pricing.price == pytest.approx(price)
    assert f"{price:.3g} per row" in audit.findings()[0]
    for row in (row for row in audit.pricing.frontier if row["kind"] == "fixed subset"):
        assert row["price"] == sum(COSTS[name] for name in row["members"].split(" + "))


def test_the_cost_of_errors_and_the_members_prices_have_separate_columns():
    audit = mcsx.audit(lopsided(400), costs=COSTS, objective={"name": "cost", "matrix": [[0, 1], [5, 0]]}, **QUICK)
    assert {"price", "cost of errors"} <= set(frontier_rows(audit)[0])
    assert "price" in member_rows(audit)[0]
    tuned = {record["member"]: record["tuned_score"] for record in audit.members}
    alone = {row["members"]: row["score"] for row in audit.pricing.frontier if row["kind"] == "single member"}
    assert tuned == pytest.approx(alone, abs=0.1)


@pytest.mark.parametrize("odd", [lambda rows: None, lambda rows: ["error"] * len(rows), lambda rows: [0]])
def test_an_unreadable_later_answer_does_not_discard_the_earlier_answers(audit, odd):
    saved, members = audit.recommendation, dict.fromkeys(COSTS, odd)
    members["small"] = lambda rows: [(NEW.labels[row, 0], NEW.confidences[row, 0]) for row in rows]
    with pytest.warns(mcsx.McsxWarning, match="'(medium|large)'"):
        answers = saved.ask(members, range(200))
    assert np.array_equal(answers.confidences[:, 0], NEW.confidences[:200, 0])
    assert not answers.answered[:, 1:].any()


def test_dropping_a_member_drops_its_confidences_and_a_member_with_blanks_keeps_them():
    frame = table(lopsided(200)).astype({"medium": float})
    frame.loc[:9, ["medium", "medium:confidence"]] = np.nan
    frame[[name for name in frame if ":" in name]] /= 10
    frame.to_csv("answers.csv", index=False)
    p = mcsx.read_predictions("answers.csv", drop="large")
    assert p.names == ("small", "medium")
    assert p.confidences[10:, 1] == pytest.approx(frame["medium:confidence"][10:])
