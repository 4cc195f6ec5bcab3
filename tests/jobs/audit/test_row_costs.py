"""Costs that differ by row: how they are read, and whether plans, budgets and the monitor keep to them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcsx
from mcsx import McsxError, Predictions
from mcsx.cli import main
from mcsx.readers.costs import with_costs

PRICES = {"small": 1, "large": 10}
NAMES = list(PRICES)
QUICK = {"folds": 2, "selectors": "stepwise"}


def models(n_rows, seed):
    """Simulate two models. The hard rows are three times as long, and the small model is unsure about them."""
    rng = np.random.default_rng(seed)
    y, is_hard = rng.integers(2, size=n_rows), rng.random(n_rows) < 0.25
    is_wrong = rng.random((n_rows, 2)) < np.where(is_hard[:, None], [0.45, 0.08], 0.02)
    confidences = rng.random((n_rows, 2)) + np.outer(~is_hard, [0.9, 0])
    ids = [f"q{row}" for row in range(n_rows)]
    p = Predictions.from_labels(y[:, None] ^ is_wrong, y, names=NAMES, confidences=confidences, ids=ids)
    lengths = np.where(is_hard, 3, 1) * rng.uniform(0.5, 1.5, n_rows)
    return p, np.outer(lengths, list(PRICES.values())).round(3)


P, COSTS = models(1500, 0)
NEW, NEW_COSTS = models(20_000, 1)
FEW, FEW_COSTS = models(60, 2)


def real_cost(audit):
    return (audit.recommendation.consulted(NEW) * NEW_COSTS).sum(axis=1).mean()


def wide(p=FEW, costs=FEW_COSTS, suffix=":cost"):
    frame = p.to_frame().assign(y=p.y).rename_axis("id").reset_index()
    for index, name in enumerate(NAMES):
        frame[f"{name}:confidence"], frame[f"{name}{suffix}"] = p.confidences[:, index], costs[:, index]
    return frame


def per_member(name="cost"):
    return {
        member: pd.DataFrame({"id": FEW.ids, "answer": FEW.labels[:, i], name: FEW_COSTS[:, i], "y": FEW.y})
        for i, member in enumerate(NAMES)
    }


def long(name="cost"):
    return pd.concat([frame.assign(model=member) for member, frame in per_member(name).items()], ignore_index=True)


@pytest.fixture(scope="module")
def audit():
    return mcsx.audit(P, costs=COSTS, **QUICK)


def test_the_reported_cost_is_the_real_cost_on_new_rows_where_mean_prices_understate_it(audit):
    assert audit.pricing.recommended["price_low"] < real_cost(audit) < audit.pricing.recommended["price_high"]
    assert audit.pricing.price == pytest.approx((audit.recommendation.consulted(P) * COSTS).sum(axis=1).mean())
    assert "On the rows that reach it, large costs" in " ".join(audit.findings())
    by_mean = mcsx.audit(P, costs=COSTS.mean(axis=0), **QUICK)
    assert real_cost(by_mean) > 1.4 * by_mean.pricing.price


def test_costs_that_are_unrelated_to_difficulty_get_no_remark():
    audit = mcsx.audit(P, costs=np.random.default_rng(0).permutation(COSTS), **QUICK)
    assert "own cost" in " ".join(audit.findings())
    assert "rows that reach it" not in " ".join(audit.findings())


def test_a_budget_holds_on_new_rows():
    assert 4 < real_cost(mcsx.audit(P, costs=COSTS, budget=6, **QUICK)) < 1.05 * 6


def test_costs_follow_their_rows_under_a_guarantee():
    p, costs = models(4500, 3)
    audit = mcsx.audit(p, costs=costs, max_error=0.06, **QUICK)
    assert audit.pricing.price == pytest.approx(real_cost(audit), rel=0.08)


def test_costs_follow_their_rows_and_weights():
    weights = np.arange(P.n_rows) % 3
    audit = mcsx.audit(P.with_rows(row_weights=weights), costs=COSTS, **QUICK)
    spent = (audit.recommendation.consulted(P) * COSTS).sum(axis=1)
    assert audit.pricing.price == pytest.approx(np.average(spent, weights=weights))


def test_the_same_cost_on_every_row_is_a_fixed_price():
    p = P.take_rows(slice(300))
    fixed, by_row = (mcsx.audit(p, costs=costs, **QUICK) for costs in ([0.1, 0.7], np.tile([0.1, 0.7], (300, 1))))
    assert fixed.pricing == replace(by_row.pricing, by_row=False)


def test_the_monitor_uses_the_new_costs_or_else_the_prices_of_the_rows_that_reach_each_member(audit):
    new, costs = NEW.take_rows(slice(3000)), NEW_COSTS[:3000]
    real = (audit.recommendation.consulted(new) * costs).sum(axis=1).mean()
    found = mcsx.monitor(audit.recommendation, new, costs=2 * costs)
    assert found.cost == pytest.approx({"baseline": audit.pricing.price, "new": 2 * real})
    assert "own costs" in " ".join(found.findings())
    assert mcsx.monitor(audit.recommendation, new).cost["new"] == pytest.approx(real, rel=0.05)


def test_the_commands_remember_the_column_and_need_only_the_costs_of_the_calls_that_were_made(capsys):
    wide(P, COSTS, ":dollars").to_csv("old.csv", index=False)
    assert main(["audit", "old.csv", "--cost-column", "dollars", "--folds", "2", "--out", "a", "--no-tracking"]) == 0
    new = NEW.take_rows(slice(500))
    asked = mcsx.Recommendation.load("a").consulted(new)
    frame = wide(new, NEW_COSTS[:500], ":dollars")
    frame.loc[~asked[:, 1], ["large", "large:confidence", "large:dollars"]] = None
    frame.to_csv("new.csv", index=False)
    assert main(["monitor", "a", "new.csv", "--out", "m", "--no-tracking"]) == 0
    real = (asked * NEW_COSTS[:500]).sum(axis=1).mean()
    assert f"own costs, the members cost {real:.3g} per row" in capsys.readouterr().out
    assert "audit's prices" in " ".join(mcsx.monitor("a", frame.filter(regex="^(?!.*dollars)")).findings())
    frame.assign(**{"small:dollars": "unknown"}).to_csv("new.csv", index=False)
    assert main(["apply", "a", "new.csv", "--out", "decided.csv"]) == 0


@pytest.mark.parametrize("name", ["cost", "dollars"])
def test_every_layout_gives_the_same_costs(name):
    for member, frame in per_member(name).items():
        (frame if member == "small" else frame[::-1]).to_csv(f"{member}.csv", index=False)
    for source in wide(suffix=f":{name}"), wide(suffix=f"_{name}"), long(name), ["small.csv", "large.csv"]:
        p = mcsx.read_predictions(source, cost_column=name)
        assert p.names == FEW.names
        assert np.array_equal(p.costs, FEW_COSTS)


def test_a_column_of_costs_is_never_a_member_and_is_used_only_if_asked_for():
    like_probabilities = 0.2 + 0.5 * FEW.y[:, None] + FEW_COSTS / 1000
    tables = [wide(costs=like_probabilities, suffix=suffix) for suffix in (":cost", "_cost", ":price")]
    tables += [wide(costs=FEW.codes), long().assign(cost=like_probabilities.T.ravel())]
    for table in tables:
        p = mcsx.read_predictions(table)
        assert (p.names, p.costs) == (FEW.names, None)
    assert "give cost_column='cost'" in mcsx.describe_files(wide())


def test_a_member_or_a_class_may_be_named_cost():
    frame = wide().rename(columns=lambda name: name.replace("small", "low_cost"))
    assert mcsx.read_predictions(frame).names == ("low_cost", "large")
    assert np.array_equal(mcsx.read_predictions(frame, cost_column="cost").costs, FEW_COSTS)
    chance = np.linspace(0, 1, 60)
    topics = pd.DataFrame({"a:cost": chance, "a:speed": 1 - chance, "y": np.where(chance > 0.4, "cost", "speed")})
    assert np.allclose(mcsx.read_predictions(topics).probabilities[:, 0, 0], chance)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("", "Line 5 .* no value"), ("-2", "Line 5 .* -2"), ("free", "Line 5 .* 'free'"), ("inf", "Line 5 .* 'inf'")],
)
def test_a_bad_cost_is_named_but_only_if_the_costs_are_used(cell, message):
    frame = wide().astype({"large:cost": str})
    frame.loc[3, "large:cost"] = cell
    frame.to_csv("both.csv", index=False)
    assert mcsx.read_predictions("both.csv").names == FEW.names
    with pytest.raises(McsxError, match=message):
        mcsx.read_predictions("both.csv", cost_column="cost")
    with pytest.raises(McsxError, match=message):
        with_costs(FEW, "both.csv")


def test_a_member_without_a_column_of_costs_is_named():
    with pytest.raises(McsxError, match="no column of costs for large.*'large:cost'"):
        mcsx.read_predictions(wide().drop(columns="large:cost"), cost_column="cost")


def test_a_call_with_neither_an_answer_nor_a_cost_is_free_and_the_audit_says_so():
    audit = mcsx.audit(mcsx.read_predictions(long()[:-1], cost_column="cost"), **QUICK)
    assert audit.pricing.costs["large"] == pytest.approx(FEW_COSTS[:-1, 1].sum() / 60)
    assert any("count as free" in note for note in audit.notes)


@pytest.mark.parametrize(
    ("names", "text"), [(["1", "2"], "1,2\n2,1\n"), (["model", "price"], "model,price\nmodel,2\nprice,1\n")]
)
def test_a_list_of_prices_is_not_taken_for_a_table_by_row_whatever_the_members_are_called(names, text):
    Path("prices.csv").write_text(text)
    p, prices = with_costs(replace(FEW, names=tuple(names)), "prices.csv")
    assert (p.costs, prices.tolist()) == (None, [2, 1])


def test_a_separate_table_is_matched_by_id_and_by_name():
    table = pd.DataFrame(FEW_COSTS, FEW.ids, NAMES).iloc[::-1, ::-1]
    table.to_csv("index.csv")
    table.assign(question=table.index).rename(columns=str.upper).to_csv("wide.csv", index=False)
    long().drop(columns=["answer", "y"])[::-1].to_csv("long.csv", index=False)
    in_order = dict(zip(NAMES, FEW_COSTS.T, strict=True))
    for given in table, "index.csv", Path("wide.csv"), "long.csv", long(), FEW_COSTS.tolist(), in_order:
        assert np.array_equal(with_costs(FEW, given)[0].costs, FEW_COSTS)
    assert with_costs(FEW, in_order | {"small": 2})[0].costs[:, 0].tolist() == [2] * 60


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "no cost of 'small' for 1 row, such as the id 'q0'"),
        (lambda table: table.rename(columns={"large": "larg"}), "no costs for large.*'larg'"),
        (lambda table: pd.concat([table, table[:1]]), "repeats the id 'q0'"),
        (lambda table: table.assign(id="x" + table["id"]), "row ids, such as 'q0'"),
        (lambda table: table[NAMES][:50], "50 rows, but the predictions have 60"),
        (lambda table: table[NAMES].to_numpy().T, "rows × members"),
    ],
)
def test_a_table_that_does_not_fit_the_rows_gets_a_message(change, message):
    with pytest.raises(McsxError, match=message):
        with_costs(FEW, change(pd.DataFrame(FEW_COSTS, columns=NAMES).assign(id=FEW.ids)))


def test_a_plan_for_open_answers_finds_a_second_opinion_that_is_no_bargain_alone():
    rng = np.random.default_rng(0)
    # Six very cheap models would fill the shortlist, and "second" is worse than "first" at the same price.
    accuracies = {f"tiny{i}": 0.05 + 0.03 * i for i in range(6)} | {"first": 0.9, "second": 0.85}
    accuracies |= {f"large{i}": 0.97 for i in range(5)}
    is_right = rng.random((600, len(accuracies))) < list(accuracies.values())
    answers = np.where(is_right, 0, rng.integers(1, 1000, is_right.shape))
    p = Predictions.from_answers(answers, np.zeros(600, dtype=int), names=list(accuracies))
    audit = mcsx.audit(p, costs=[*np.linspace(0.5, 0.9, 6), 1, 1, *[100] * 5], **QUICK)
    assert {"first", "second"} <= set(audit.selected)
    assert audit.pricing.price < 30


def test_costs_are_read_beside_open_answers():
    for table in wide(suffix=":dollars"), long("dollars"):
        p = mcsx.read_predictions(table, open=True, cost_column="dollars")
        assert p.names == FEW.names
        assert np.array_equal(p.costs, FEW_COSTS)
    assert mcsx.read_predictions(wide(suffix=":price"), open=True).names == FEW.names


def test_a_column_of_dollars_that_is_not_read_is_suggested_as_the_costs(capsys):
    pd.concat(per_member("dollars"), names=["model"]).reset_index(0).to_csv("calls.csv", index=False)
    assert main(["read", "calls.csv"]) == 0
    assert "To plan with the costs in 'dollars', give --cost-column dollars." in capsys.readouterr().out
