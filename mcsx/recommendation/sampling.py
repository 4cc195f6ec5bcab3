"""Draw one model's answers to a question until the leading answer is safe."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np

from mcsx.errors import McsxError, counted, error_text, warn
from mcsx.maths.stats.stopping import DEFAULT_CONFIDENCE, lead_probability, may_stop
from mcsx.predictions.normalising import Normalise, answer_text, normaliser

# Sampling gives up after this many batches in a row in which every draw failed.
_MAX_FAILED_BATCHES = 3


@dataclass(frozen=True)
class SampledAnswer:
    """The result of `self_consistency`: the leading answer, and the samples that were drawn to find it.

    Attributes
    ----------
    answer : str, number or None
        The answer with the most votes, as normalised text, or as a number if it was drawn as one. A tie goes to the
        answer that reached that number of votes first. It is None if no sample held an answer.
    n_samples : int
        The number of samples, including those that held no answer.
    votes : dict of str to int
        The number of votes for each normalised answer, with the leader first.
    confidence : float
        The probability that the model gives `answer` more often than the runner-up. It is not the probability that the
        answer is right, because a model can be consistently wrong.
    stopped : {"confident", "decided", "max_samples", "errors"}
        Why sampling stopped. "decided" means that the remaining samples could not have changed the answer.
    samples : list
        Every sample, as it was drawn.
    errors : list of Exception
        The errors of the draws that failed.
    """

    answer: Any
    n_samples: int
    votes: dict[str, int]
    confidence: float
    stopped: str
    samples: list[Any] = field(repr=False)
    errors: list[Exception] = field(repr=False)


class _Vote:
    """The state of a vote that is under way. The synchronous and the asynchronous function differ only in drawing."""

    def __init__(
        self, draw: Any, max_samples: int, confidence: float, batch_size: int, normalise: Normalise, samples: Any
    ) -> None:
        if not callable(draw):
            raise McsxError(f"draw must be a function that returns one answer, not {type(draw).__name__}.")
        for name, value in ("max_samples", max_samples), ("batch_size", batch_size):
            if not isinstance(value, int | np.integer) or value < 1:
                raise McsxError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if not isinstance(confidence, int | float | np.floating) or not 0.5 < confidence <= 1:
            raise McsxError(f"confidence must be above 0.5 and at most 1, such as 0.95, not {confidence!r}.")
        if isinstance(samples, str) or not isinstance(samples, Iterable):
            raise McsxError(f"samples must be a list of earlier answers, not {type(samples).__name__}.")
        self.max_samples, self.confidence, self.batch_size = max_samples, confidence, batch_size
        self.normalised = normaliser(normalise)
        self.samples: list[Any] = []
        self.errors: list[Exception] = []
        self.votes: Counter[str] = Counter()
        self.leader: str | None = None
        self.answer: Any = None
        self.n_failed_batches = 0
        for sample in samples:
            self._add(sample)

    def _add(self, sample: Any) -> bool:
        """Keep a sample and count its vote. Return False if it cannot be read."""
        self.samples.append(sample)
        try:
            if not isinstance(sample, str | bytes | Number | np.generic) and answer_text(sample) is not None:
                raise McsxError(f"draw returned {sample!r:.80}. Make it return a text, a number or None.")
            text = self.normalised(sample)
        except McsxError as error:
            self.errors.append(error)
            return False
        if text is not None:
            self.votes[text] += 1
            if self.leader is None or self.votes[text] > self.votes[self.leader]:
                self.leader, self.answer = text, sample if isinstance(sample, Number) else text
        return True

    def add_batch(self, outputs: Iterable[Any]) -> None:
        """Count what the draws of one batch gave. Each output is a sample, a list of samples or an error."""
        has_succeeded = False
        for output in outputs:
            if isinstance(output, Exception):
                self.errors.append(output)
            elif isinstance(output, list) and not output:
                self.errors.append(McsxError("draw returned an empty list. Make it return None for no answer."))
            else:
                for sample in output if isinstance(output, list) else [output]:
                    has_succeeded |= self._add(sample)
        self.n_failed_batches = 0 if has_succeeded else self.n_failed_batches + 1

    @property
    def _leading_votes(self) -> list[int]:
        return sorted([*self.votes.values(), 0, 0], reverse=True)[:2]

    @property
    def _n_left(self) -> int:
        return self.max_samples - len(self.samples)

    def _reason_to_stop(self) -> str | None:
        first, second = self._leading_votes
        if may_stop(first, second, np.inf, self.confidence):
            return "confident"
        if self.n_failed_batches >= _MAX_FAILED_BATCHES:
            return "errors"
        if self._n_left <= 0:
            return "max_samples"
        return "decided" if may_stop(first, second, self._n_left, self.confidence) else None

    def next_batch_size(self) -> int:
        """Return the number of draws to make next, which is 0 when the vote is over."""
        return 0 if self._reason_to_stop() else min(self.batch_size, self._n_left)

    def result(self) -> SampledAnswer:
        if self.errors and not self.samples:
            raise self.errors[-1]
        if self.errors:
            outcome = "the answer comes from the other samples" if self.votes else "there is no answer"
            warn(
                f"{counted(len(self.errors), 'draw')} failed, and {outcome}. "
                f"The last error was: {error_text(self.errors[-1])}"
            )
        ranked = sorted(self.votes.items(), key=lambda item: (item[0] != self.leader, -item[1]))
        confidence = float(lead_probability(*self._leading_votes)) if self.votes else 0.0
        stopped = str(self._reason_to_stop())
        return SampledAnswer(
            self.answer, len(self.samples), dict(ranked), confidence, stopped, self.samples, self.errors
        )


def _call(draw: Callable[[], Any]) -> Any:
    """Return what `draw` returns, or the error that it raises."""
    try:
        return draw()
    except Exception as error:
        return error


def _draw_batch(draw: Callable[[], Any], size: int) -> list[Any]:
    if size == 1:
        outputs = [_call(draw)]
    else:
        with ThreadPoolExecutor(size) as threads:
            calls = [threads.submit(copy_context().run, _call, draw) for _ in range(size)]
        outputs = [call.result() for call in calls]
    if coroutines := list(filter(inspect.iscoroutine, outputs)):
        for coroutine in coroutines:
            coroutine.close()
        raise McsxError("draw is asynchronous. Use `await mcsx.self_consistency_async(draw)`.")
    return outputs


async def _call_async(draw: Callable[[], Any]) -> Any:
    # An ordinary function may block, so it runs in a thread. It may also return a coroutine, as a lambda does.
    output = await asyncio.to_thread(_call, draw) if not inspect.iscoroutinefunction(draw) else _call(draw)
    try:
        return await output if inspect.isawaitable(output) else output
    except Exception as error:
        return error


def self_consistency(
    draw: Callable[[], Any],
    max_samples: int = 40,
    *,
    confidence: float = DEFAULT_CONFIDENCE,
    batch_size: int = 1,
    normalise: Normalise = "standard",
    samples: Iterable[Any] = (),
) -> SampledAnswer:
    """Draw a model's answers to one question until the leading answer is safe, and return that answer.

    Sampling stops when the leader is probably the model's commonest answer (the Beta rule of Aggarwal et al., 2023),
    or when it can no longer be overtaken. A draw that raises an error is made again, with a warning. After three failed
    batches in a row, the samples so far are returned. If there are none, the last error is raised.

    Parameters
    ----------
    draw : function
        Takes no arguments, and returns one answer as a text or a number, or a list of answers. None, NaN and "" are
        samples that hold no answer: they count towards `max_samples`, but do not vote.
    max_samples : int, default 40
        No draw starts once there are this many samples.
    confidence : float, default 0.95
        Stop when `SampledAnswer.confidence` reaches this. With 1, the answer is always that of the full vote.
    batch_size : int, default 1
        The number of draws to make at the same time, in threads. Larger batches finish sooner, but use more samples.
    normalise : "standard", "none" or function, default "standard"
        How to decide that two answers are the same, as in `Predictions.from_answers`.
    samples : list, optional
        Earlier samples to continue from, such as those of a result that stopped because of errors.

    Returns
    -------
    SampledAnswer
        The answer, the votes, and the reason for stopping.

    Examples
    --------
    >>> replies = iter(["18", "$18", None, "18.0", "18.", "20"])
    >>> s = mcsx.self_consistency(lambda: next(replies))
    >>> s.answer, s.n_samples, s.stopped
    ('18', 5, 'confident')
    """
    vote = _Vote(draw, max_samples, confidence, batch_size, normalise, samples)
    while size := vote.next_batch_size():
        vote.add_batch(_draw_batch(draw, size))
    return vote.result()


async def self_consistency_async(
    draw: Callable[[], Any],
    max_samples: int = 40,
    *,
    confidence: float = DEFAULT_CONFIDENCE,
    batch_size: int = 1,
    normalise: Normalise = "standard",
    samples: Iterable[Any] = (),
) -> SampledAnswer:
    """Do the same as `self_consistency` without blocking the event loop.

    Parameters
    ----------
    draw : function
        As in `self_consistency`, but it may be asynchronous. An ordinary function runs in a thread.
    max_samples, confidence, batch_size, normalise, samples
        As in `self_consistency`. The draws of a batch are awaited together.

    Examples
    --------
    >>> import asyncio
    >>> async def draw():
    ...     return "18"
    >>> asyncio.run(mcsx.self_consistency_async(draw, batch_size=4)).n_samples
    4
    """
    vote = _Vote(draw, max_samples, confidence, batch_size, normalise, samples)
    while size := vote.next_batch_size():
        vote.add_batch(await asyncio.gather(*(_call_async(draw) for _ in range(size))))
    return vote.result()
