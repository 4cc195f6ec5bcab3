import asyncio
import threading
from itertools import product
from math import comb

import pytest

import mcsx
from mcsx import McsxError, McsxWarning


def replay(outputs):
    remaining = iter(outputs)

    def draw():
        output = next(remaining)
        if isinstance(output, Exception):
            raise output
        return output

    return draw


def in_event_loop(draw, *arguments, **options):
    async def draw_async():
        return draw()

    return asyncio.run(mcsx.self_consistency_async(draw_async, *arguments, **options))


@pytest.fixture(params=[mcsx.self_consistency, in_event_loop])
def vote(request):
    return request.param


@pytest.mark.parametrize(("second", "first"), [(0, 4), (1, 6), (2, 8), (3, 9)])
def test_stops_at_the_first_lead_that_the_beta_rule_accepts(vote, second, first):
    def exact(a):
        return sum(comb(a + second + 1, k) for k in range(a + 1)) / 2 ** (a + second + 1)

    s = vote(replay(["b"] * second + ["a"] * 40))
    assert exact(first - 1) < 0.95 <= exact(first)
    assert (s.answer, s.n_samples, s.stopped) == ("a", first + second, "confident")
    assert s.confidence == pytest.approx(exact(first))


def test_stopping_when_the_leader_cannot_be_overtaken_never_changes_the_answer():
    for outputs in product(["a", "b", None], repeat=6):
        full = mcsx.self_consistency(replay([]), 6, samples=outputs)
        assert mcsx.self_consistency(replay(outputs), 6, confidence=1).answer == full.answer
    s = mcsx.self_consistency(lambda: 7, 200, confidence=1)
    assert (s.answer, s.n_samples, s.stopped) == (7, 100, "decided")


def test_spellings_vote_together_and_missing_answers_do_not_vote(vote):
    s = vote(replay([None, "", float("nan"), None, "$1,000", "3", "1000.0"]), 7)
    assert (s.answer, s.n_samples, s.votes) == ("1000", 7, {"1000": 2, "3": 1})
    s = vote(lambda: None, 5)
    assert (s.answer, s.n_samples, s.confidence, s.stopped) == (None, 5, 0, "max_samples")


def test_failed_draws_lose_no_samples_and_the_vote_can_continue(vote):
    down = TimeoutError("no reply")
    with pytest.warns(McsxWarning, match="4 draws failed.*no reply"):
        s = vote(replay(["a", down, "a", down, down, down]))
    assert (s.answer, s.samples, s.stopped, s.errors) == ("a", ["a", "a"], "errors", [down] * 4)
    assert vote(replay(["a", "a"]), samples=s.samples).stopped == "confident"
    with pytest.warns(McsxWarning, match="1 draw failed"):
        assert vote(replay(["a", down, *"aaaaaa"]), batch_size=4).samples == ["a"] * 7
    with pytest.raises(TimeoutError):
        vote(replay([down] * 3))


def test_a_sample_that_cannot_be_read_is_kept_but_does_not_vote(vote):
    with pytest.warns(McsxWarning, match=r"there is no answer.*Make it return a text"):
        s = vote(lambda: {"answer": 1})
    assert (s.answer, s.n_samples, s.stopped) == (None, 3, "errors")
    with pytest.warns(McsxWarning, match="normalising failed"):
        s = vote(replay(["x", *"1111"]), normalise=int)
    assert (s.answer, s.samples[0]) == ("1", "x")


def test_batches_run_together_and_respect_the_limit(vote):
    assert vote(replay(range(99)), 10, batch_size=4).n_samples == 10
    assert vote(lambda: ["a", "a", "a"]).n_samples == 6
    barrier = threading.Barrier(4, timeout=30)

    def draw():
        barrier.wait()
        return "a"

    assert mcsx.self_consistency(draw, batch_size=4).n_samples == 4
    assert asyncio.run(mcsx.self_consistency_async(draw, batch_size=4)).n_samples == 4


@pytest.mark.parametrize(
    "options", [{"max_samples": 0}, {"batch_size": 1.5}, {"confidence": 95}, {"samples": "18"}, {"normalise": "x"}]
)
def test_bad_options_are_refused_before_anything_is_drawn(vote, options):
    with pytest.raises(McsxError, match=f"{next(iter(options))} must be"):
        vote(pytest.fail, **options)


def test_an_asynchronous_draw_needs_the_asynchronous_function():
    with pytest.raises(McsxError, match="self_consistency_async"):
        mcsx.self_consistency(lambda: asyncio.sleep(0, "a"))
    assert asyncio.run(mcsx.self_consistency_async(lambda: asyncio.sleep(0, "a"))).answer == "a"
