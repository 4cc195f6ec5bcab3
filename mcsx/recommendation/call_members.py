"""Call the models of a recommended ensemble on new rows. A model is skipped on rows where its answer is not needed."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from mcsx.errors import McsxError, counted, error_text, is_installed, listing, suggestion, warn
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.estimators import classifier_labels, classifier_probabilities, na_to_nan, numeric_features
from mcsx.predictions.normalising import normaliser
from mcsx.predictions.open_answers import number_table
from mcsx.recommendation.fallbacks import Routing
from mcsx.recommendation.member_output import UNREADABLE, AmbiguousOutputError, OutputReader
from mcsx.recommendation.rule import DecisionRule

_ACCEPTED_ANSWERS = (
    "A member must return a class for each row, a (label, confidence) pair for each row, a tuple (labels, "
    "confidences), or probabilities of shape (rows, classes)."
)
# One bad row can cause these errors, so the other rows are tried again. Any other error, such as a refused connection,
# is taken to mean that the member is down.
_ROW_ERRORS = (ValueError, TypeError, LookupError)
# After such an error, this many rows are tried alone. If they all fail too, no more calls are made.
_N_PROBES = 8

# A way to run a member's function on its inputs: directly, or in an event loop.
Runner = Callable[[Callable[[Any], Any], Any], Awaitable[Any]]


class _FailureError(Exception):
    """A member's failure that mcsx found itself, and describes in a whole sentence."""


class _NeedsEventLoopError(McsxError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"The member '{name}' is asynchronous, so it needs an event loop. Use `await recommendation.ask_async("
            "members, X)`, or wrap that call in `asyncio.run`."
        )


def kept_members(rule: DecisionRule, members: Mapping[str, Any]) -> dict[str, Any]:
    """Return the models in `members` that the ensemble `rule` uses, in its order.

    The standby member is optional, and comes last. Raise an error if another is missing, or if one cannot be called.
    """
    if not isinstance(members, Mapping):
        raise McsxError(f"Give the fitted models in a dict with the keys {listing(rule.members)}.")
    missing = [name for name in rule.members if name not in members]
    if missing:
        raise McsxError(
            f"The recommendation needs models that were not given: {listing(missing)}. Add them to your dict of "
            f"models, which has the keys {listing(members)}."
        )
    standby = [rule.fallbacks.standby] if rule.fallbacks and rule.fallbacks.standby in members else []
    names = [*rule.members, *filter(None, standby)]
    for name in names:
        if not (hasattr(members[name], "predict") or callable(members[name])):
            raise McsxError(f"The member '{name}' cannot be called. Give a function or a fitted classifier for it.")
    return {name: members[name] for name in names}


def _is_async(member: Any) -> bool:
    functions = [member.predict] if hasattr(member, "predict") else [member, type(member).__call__]
    return any(map(inspect.iscoroutinefunction, functions))


class Inquiry:
    """The answers of the members on the rows X, which are filled in as the members are called.

    The calls are written once, as coroutines. `call_members` and `call_members_async` differ only in how they run them.
    """

    def __init__(self, rule: DecisionRule, members: dict[str, Any], X: Any, slices: Any) -> None:
        self.rule, self.members, self.X = rule, members, X
        self.names = tuple(members)
        self.async_members = [name for name, member in members.items() if _is_async(member)]
        self.n_rows = int(X.shape[0]) if hasattr(X, "shape") else len(X)
        if self.n_rows == 0:
            raise McsxError("X has no rows. Give at least one row to predict.")
        # Every member starts as abstaining on every row.
        shape = (self.n_rows, len(members))
        self.codes = np.full(shape, ABSTAIN)
        self.confidences = np.full(shape, np.nan)
        self.probabilities = np.full((*shape, len(rule.classes)), 1 / len(rule.classes)) if rule.soft else None
        self.texts = np.full(shape, None) if rule.open else None
        if rule.normalise is not None:
            normaliser(rule.normalise)  # Raises an error, before any call is paid for, if a function is missing.
        self.failed = np.zeros(shape, dtype=bool)
        self.n_requests = 0
        # The first thing that went wrong with each member.
        self.problems: dict[str, Exception] = {}
        slice_column = rule.reading["slices"]
        has_slice_column = slices is None and slice_column is not None and slice_column in getattr(X, "columns", ())
        self.slices = X[slice_column] if has_slice_column else slices
        self.features = numeric_features(X, members.values()) if "features" in rule.combiner.needs else None

    def _answers(self, n_members: int) -> Predictions:
        """Return the answers that the first `n_members` members have given so far."""
        confidences = self.confidences[:, :n_members]
        p = Predictions(
            self.codes[:, :n_members],
            np.full(self.n_rows, ABSTAIN),
            self.rule.classes,
            self.names[:n_members],
            self.rule.weights if n_members == len(self.rule.members) else np.append(self.rule.weights, 1),
            None if self.probabilities is None else self.probabilities[:, :n_members],
            features=self.features,
            confidences=None if self.rule.soft or np.isnan(confidences).all() else confidences,
            failed=self.failed[:, :n_members],
        ).with_rows(slices=self.slices)
        if self.texts is None:
            return p
        return replace(p, **number_table(self.texts[:, :n_members], np.full(self.n_rows, None)))

    def rounds(self) -> Iterator[dict[str, np.ndarray]]:
        """Yield the members that can be called at the same time, each with the rows that need its answer.

        A round's calls must finish before the next round is requested, because their answers decide its rows.
        """
        rule, n_kept = self.rule, len(self.rule.members)
        first = 0
        for last in range(len(self.names)):
            if last < n_kept - 1 and not rule.combiner.may_stop_after(last):
                continue
            names = self.names[first : last + 1]
            if first == 0:
                yield dict.fromkeys(names, np.arange(self.n_rows))
            elif first < n_kept or (self.codes[:, :n_kept] == ABSTAIN).any():
                # A member that has not been called yet is not down.
                known = rule._known_answer_rates
                rates = None if known is None else known * (np.arange(n_kept) < first)
                p = self._answers(n_kept)
                routing = Routing(p, p, rule.combiner, rule.fallbacks, rates)
                if not routing.degraded.any() and not routing.is_needed[:, first:].any():
                    return
                needs = {name: np.flatnonzero(routing.needs(name)) for name in names}
                yield {name: rows for name, rows in needs.items() if len(rows)}
            first = last + 1

    def _cells(self, name: str, rows: np.ndarray) -> tuple[np.ndarray | slice, int]:
        """Return the index of a member's answers on some rows. A slice of all the rows is faster than their numbers."""
        return slice(None) if len(rows) == self.n_rows else rows, self.names.index(name)

    async def consult(self, name: str, rows: np.ndarray, run: Runner) -> None:
        """Get a member's answers on the rows. If some rows make it raise an error, get its answers on the others."""
        self.failed[self._cells(name, rows)] = True
        self.n_requests += len(rows)
        attempt = partial(self._attempt, name, run)
        if await attempt(rows) or len(rows) == 1:
            return
        # Missing values are the usual cause, so setting those rows apart usually saves a search.
        is_incomplete = _has_missing_values(self.X, self.n_rows)[rows]
        for group in (rows[~is_incomplete], rows[is_incomplete]):
            if len(group) and (len(group) == len(rows) or not await attempt(group)) and len(group) > 1:
                await _retry_in_parts(attempt, group)

    async def _attempt(self, name: str, run: Runner, rows: np.ndarray) -> bool:
        """Call a member once, and record its answers. Return False if another call with fewer rows might succeed."""
        member = self.members[name]
        function, X = getattr(member, "predict", member), self.X
        if function is not member and name not in self.async_members:
            function, X = partial(self._call_classifier, name), self._classifier_input
        if len(rows) < self.n_rows:
            X = _take_rows(X, rows)
        try:
            output = await run(function, X)
        except Exception as error:
            self.problems.setdefault(name, error)
            return not isinstance(error, _ROW_ERRORS)
        if inspect.isawaitable(output):
            # Closing the coroutine prevents Python's warning that it was never awaited.
            if inspect.iscoroutine(output):
                output.close()
            raise _NeedsEventLoopError(name)
        try:
            self._record(name, rows, output)
        except AmbiguousOutputError:
            raise
        except Exception as error:
            self.problems.setdefault(name, McsxError(f"{error_text(error)} {_ACCEPTED_ANSWERS}"))
        return True

    @cached_property
    def _classifier_input(self) -> Any:
        return na_to_nan(self.X)

    def _call_classifier(self, name: str, X: Any) -> Any:
        """Return the kind of output that the audit saw from this member, by calling only the methods that give it."""
        rule, model = self.rule, self.members[name]
        if rule.open:
            return model.predict(X)
        has_probabilities = hasattr(model, "predict_proba") and hasattr(model, "classes_")
        if rule.soft and has_probabilities:
            return classifier_probabilities(model, X, name, rule.classes)
        labels = classifier_labels(model, X, name, rule.classes)
        if has_probabilities and (rule.gives_confidences is None or name in rule.gives_confidences):
            # The labels cannot be taken from the probabilities, because a model may have its own decision threshold.
            return labels, classifier_probabilities(model, X, name, rule.classes).max(axis=1)
        # The form of a tuple says that these are labels, even if they are floats.
        return (labels, np.full(len(labels), np.nan)) if rule.soft else labels

    def _record(self, name: str, rows: np.ndarray, output: Any) -> None:
        answers = OutputReader(self.rule, name).read(output, len(rows))
        cells = self._cells(name, rows)
        self.codes[cells], self.confidences[cells], self.failed[cells] = answers.codes, answers.confidences, False
        if self.probabilities is not None:
            self.probabilities[cells] = answers.probabilities
        if self.texts is not None:
            self.texts[cells] = answers.texts
        if answers.codes.min() >= 0:
            return
        blank = self._cells(name, rows[answers.codes < 0])
        self.codes[blank], self.confidences[blank] = ABSTAIN, np.nan
        if self.probabilities is not None:
            self.probabilities[blank] = 1 / len(self.rule.classes)
        self.failed[cells] = is_unreadable = answers.codes == UNREADABLE
        if is_unreadable.any():
            example = f"{answers.rows[is_unreadable.argmax()]}"[:80]
            expected = "probabilities of" if self.rule.soft else "one of"
            expected = "a text" if self.rule.open else f"{expected} the classes {listing(self.rule.classes)}"
            problem = _FailureError(f"It answered {example}, which is not {expected}.")
            self.problems.setdefault(name, problem)

    def finish(self) -> Predictions:
        """Warn about each member that failed, and return the answers.

        If no member gave any answer, nothing is lost by stopping, so a mistake in the call raises an error instead.
        """
        for name, problem in self.problems.items():
            if isinstance(problem, McsxError) and self.codes.max() == ABSTAIN:
                raise McsxError(f"The member '{name}' gave no usable answer. {problem}") from problem
        for name, problem in self.problems.items():
            if n_failed := int(self.failed[:, self.names.index(name)].sum()):
                warn(
                    f"The member '{name}' failed on {counted(n_failed, 'row')}, which the other members must decide. "
                    f"{problem if isinstance(problem, _FailureError) else error_text(problem)}"
                )
        was_called = self.failed[:, -1].any() or self.codes[:, -1].max() != ABSTAIN
        return self._answers(len(self.names) if was_called else len(self.rule.members))

    def route(self) -> Routing:
        """Finish, and assign each row to the combiner or to a fallback.

        If every request was answered, the answers show which members each row needs, and are in the rule's form.
        """
        rule, p = self.rule, self.finish()
        if p.names == rule.members:
            is_given = rule.guarantee.is_given(p) if rule.guarantee else p.answered
            if np.count_nonzero(is_given) == self.n_requests:
                rule._check_needs(p)
                return Routing(p, p, rule.combiner, None, None, is_needed=is_given)
        return rule._route_to_predict(p, {})


def _take_rows(X: Any, rows: np.ndarray) -> Any:
    """Return some rows of X, in the same kind of container. The usual kinds need no scikit-learn."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if isinstance(X, np.ndarray):
        return X[rows]
    if hasattr(X, "iloc"):
        return X.take(rows)
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X, rows)


def _has_missing_values(X: Any, n_rows: int) -> np.ndarray:
    """Return a mask of the rows that hold NaN or None. It is all False without pandas, or if X is not a table."""
    if is_installed("pandas") and (isinstance(X, np.ndarray) or hasattr(X, "columns")):
        import pandas as pd

        return pd.isna(np.asarray(X)).reshape(n_rows, -1).any(axis=1)
    return np.zeros(n_rows, dtype=bool)


async def _retry_in_parts(attempt: Callable[[np.ndarray], Awaitable[bool]], rows: np.ndarray) -> None:
    """Get answers for all but the bad ones among rows that failed together, by halving each part that fails."""
    probes = np.unique(np.linspace(0, len(rows) - 1, _N_PROBES).astype(int))
    for n_tried, probe in enumerate(probes, 1):
        if await attempt(rows[probe : probe + 1]):
            parts = np.array_split(np.delete(rows, probes[:n_tried]), 2)
            break
    else:
        return
    while parts:
        part = parts.pop()
        if len(part) and not await attempt(part) and len(part) > 1:
            parts += np.array_split(part, 2)


def call_members(rule: DecisionRule, members: dict[str, Any], X: Any, slices: Any) -> Inquiry:
    """Call the members on X, one after another, and return the inquiry that holds their answers."""

    async def run_directly(function: Callable[[Any], Any], inputs: Any) -> Any:
        return function(inputs)

    inquiry = Inquiry(rule, members, X, slices)
    if inquiry.async_members:
        raise _NeedsEventLoopError(inquiry.async_members[0])
    for calls in inquiry.rounds():
        for name, rows in calls.items():
            # The coroutine never waits, so one step runs it to its end without an event loop.
            with suppress(StopIteration):
                inquiry.consult(name, rows, run_directly).send(None)
    return inquiry


async def call_members_async(
    rule: DecisionRule, members: dict[str, Any], X: Any, slices: Any, timeout: float | Mapping[str, float] | None
) -> Predictions:
    """Call the members on X, at the same time where the rule allows it, and return their answers."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor
    from contextvars import copy_context

    timeouts = _timeouts_by_member(rule, timeout)
    inquiry = Inquiry(rule, members, X, slices)
    # A call that timed out keeps its thread. In the event loop's shared pool, such calls would block the other members.
    threads = ThreadPoolExecutor(len(members))

    async def run_in_loop(function: Callable[[Any], Any], inputs: Any) -> Any:
        if _is_async(function):
            return await function(inputs)
        output = await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, function, inputs)
        return await output if inspect.isawaitable(output) else output

    async def consult_in_time(name: str, rows: np.ndarray) -> None:
        try:
            async with asyncio.timeout(timeouts.get(name)):
                await inquiry.consult(name, rows, run_in_loop)
        except TimeoutError:
            inquiry.problems[name] = _FailureError(f"It did not answer within its timeout of {timeouts[name]:g} s.")

    try:
        for calls in inquiry.rounds():
            results = await asyncio.gather(*map(consult_in_time, calls, calls.values()), return_exceptions=True)
            for error in filter(None, results):
                raise error
    finally:
        threads.shutdown(wait=False)
    return inquiry.finish()


def _timeouts_by_member(rule: DecisionRule, timeout: float | Mapping[str, float] | None) -> dict[str, float]:
    audited = (*rule.members, *rule.left_out)
    given = timeout if isinstance(timeout, Mapping) else dict.fromkeys(audited, timeout)
    timeouts = {name: seconds for name, seconds in given.items() if seconds is not None}
    for name, seconds in timeouts.items():
        if name not in audited:
            raise McsxError(f"A timeout is given for '{name}', which is not a member. {suggestion(str(name), audited)}")
        if not (isinstance(seconds, Real) and float(seconds) > 0):
            raise McsxError(f"A timeout must be a positive number of seconds, not {seconds!r}.")
    return timeouts
