"""Trained combiners whose support is a calibrated probability."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from mcsx import Combiner, McsxError, Plan, Predictions, option
from mcsx.builtin.combiners.fixed import Rule
from mcsx.toolkit import LogLinearPool, PoolFit, build, fit_linear_pool, label_counts

# Past this many members × classes², the default blend does without tables of class by class.
_MOST_STACKED = 20_000
# In a blend, stacking has the penalty that C = 1 would give to this many members.
_STACKED_MEMBERS = 20
# The ridges among which the pull of a slice's weights to the shared ones is chosen.
_SLICE_RIDGES = 4.0 ** np.arange(9)


def _as_one_member(probabilities: np.ndarray, p: Predictions) -> Predictions:
    codes = probabilities.argmax(axis=1)[:, None]
    pooled = {"codes": codes, "names": ("pooled",), "weights": np.ones(1), "probabilities": probabilities[:, None]}
    return replace(p, **pooled, in_bag=None, confidences=None)


def _nested(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in state.items()}


def _under(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{prefix}."): value for name, value in state.items() if name.startswith(f"{prefix}.")}


@dataclass(kw_only=True)
class _Pool(Rule):
    needs: ClassVar[tuple[str, ...]] = ("training",)
    calibrated = True
    learned_attributes: ClassVar[tuple[str, ...]] = ("weights", "offsets")
    ridge: float = option(1.0, "The penalty on squared weights.", above=0)

    def _opinions(self, p: Predictions) -> Predictions:
        return p

    def fit(self, p: Predictions) -> None:
        opinions = self._opinions(p)
        fit = LogLinearPool(opinions, self.ridge).fit(range(opinions.n_members))
        self.weights, self.offsets = fit.weights, fit.offsets

    def support(self, p: Predictions) -> np.ndarray:
        return _pooled(self.weights, self.offsets, self._opinions(p))


def _pooled(weights: np.ndarray, offsets: np.ndarray, p: Predictions) -> np.ndarray:
    """Read as at the fit: one weight a member is for its vote."""
    p = replace(p, probabilities=None if weights.shape[1] == 1 else p.known_probabilities())
    return PoolFit(tuple(range(p.n_members)), weights, offsets).probabilities(p)


@dataclass(kw_only=True)
class LogPool(_Pool):
    """The softmax of class offsets and a weighted sum of the members' log-probabilities and probabilities, or votes."""

    name = "log_pool"


@dataclass(kw_only=True)
class LinearPool(_Pool):
    """A weighted mean of the members' probabilities, with learned weights, then calibrated."""

    name = "linear_pool"
    needs = ("training", "probabilities")
    learned_attributes = ("shares", "weights", "offsets")

    def fit(self, p: Predictions) -> None:
        self.shares = fit_linear_pool(p)
        super().fit(p)

    def _opinions(self, p: Predictions) -> Predictions:
        return _as_one_member(np.einsum("rmk,m->rk", p.known_probabilities(), self.shares), p)


@dataclass(kw_only=True)
class ConfusionPool(_Pool):
    """A log_pool of what each member's label has meant: for members that are good at some classes only."""

    name = "confusion_pool"
    learned_attributes = ("meanings", "weights", "offsets")

    def check(self, plan: Plan) -> None:
        if plan.n_members * plan.n_classes**2 > 50 * _MOST_STACKED:
            raise McsxError("The combiner 'confusion_pool' has too many members and classes here. Use log_pool.")

    def fit(self, p: Predictions) -> None:
        seen = label_counts(p)
        self.meanings = seen / seen.sum(axis=2, keepdims=True)
        # A row's own truth must not vouch for its answers.
        others = seen[np.arange(p.n_members), p.codes]
        others[np.arange(p.n_rows), :, p.truth] -= p.relative_weights[:, None]
        opinions = replace(p, probabilities=others / others.sum(axis=2, keepdims=True))
        fit = LogLinearPool(opinions, self.ridge).fit(range(p.n_members))
        self.weights, self.offsets = fit.weights, fit.offsets

    def _opinions(self, p: Predictions) -> Predictions:
        return replace(p, probabilities=self.meanings[np.arange(p.n_members), p.codes])


@dataclass(kw_only=True)
class Calibrated(_Pool):
    """Another combiner's support, turned into calibrated probabilities by a temperature and class offsets."""

    name = "calibrated"
    example = {"combiner": "vote"}
    combiner: str = option("sum", "The combiner to calibrate.")

    def check(self, plan: Plan) -> None:
        build(Combiner, self.combiner).check(plan)

    def fit(self, p: Predictions) -> None:
        self.inner = build(Combiner, self.combiner).fitted(p)
        super().fit(p)

    def _opinions(self, p: Predictions) -> Predictions:
        return _as_one_member(self.inner.probabilities(p), p)

    def get_state(self) -> dict[str, Any]:
        return _nested("own", super().get_state()) | _nested("inner", self.inner.get_state())

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(_under("own", state))
        self.inner = build(Combiner, self.combiner)
        self.inner.set_state(_under("inner", state))


@dataclass(kw_only=True)
class SlicedPool(_Pool):
    """A log_pool for each slice of the rows, drawn to the shared one as far as the slices agree."""

    name = "sliced_pool"
    needs = ("training", "slices")
    without_slices = "log_pool"
    tried_by_default = True
    learned_attributes = ("weights", "offsets", "slices", "changes")

    def fit(self, p: Predictions) -> None:
        assert p.slices is not None
        super().fit(p)
        shared = PoolFit(tuple(range(p.n_members)), self.weights, self.offsets)
        self.slices = np.unique(p.slices).astype(str)
        size, counts = self.weights.size, p.relative_weights
        pulls, curvatures, axes = [], [], []
        for name in self.slices:
            inside = p.slices == name
            gradient, hessian = LogLinearPool(p.take_rows(inside), self.ridge, counts[inside]).derivatives(shared)
            curvature, own_axes = np.linalg.eigh(hessian[:size, :size])
            pulls.append(-own_axes.T @ gradient[:size])
            curvatures.append(np.maximum(curvature, 0))
            axes.append(own_axes)
        steps = _shrunk_steps(np.array(pulls), np.array(curvatures))
        self.changes = np.einsum("sij,sj->si", axes, steps).reshape(-1, *self.weights.shape)

    def support(self, p: Predictions) -> np.ndarray:
        # A slice that was never seen gets the shared weights.
        support = super().support(p)
        for name, change in zip(self.slices, self.changes, strict=True):
            if (inside := p.slices == name).any():
                support[inside] = _pooled(np.maximum(self.weights + change, 0), self.offsets, p.take_rows(inside))
        return support


def _shrunk_steps(pulls: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """Each slice's Newton step, under the ridge of the highest marginal likelihood by Laplace's approximation."""

    def evidence(ridge: float) -> float:
        return float(np.sum(pulls**2 / (curvatures + ridge) - np.log1p(curvatures / ridge)))

    return pulls / (curvatures + max(_SLICE_RIDGES, key=evidence))


@dataclass(kw_only=True)
class Blend(Rule):
    """The mean of several combiners' probabilities, which is steadier than picking one of them."""

    name = "blend"
    needs = ("training",)
    tried_by_default = True
    combiners: list[str] | None = option(
        None,
        "By default log_pool, linear_pool and stacking; for labels, confusion_pool, or with confidences "
        "confidence_pool. Past 20,000 members × classes², stacking is left out and log_pool reads the labels.",
    )

    @property
    def calibrated(self) -> bool:  # type: ignore[override]
        return all(build(Combiner, name).calibrated for name in self.combiners or ())

    def _names(self, plan: Plan) -> list[str]:
        if self.combiners:
            return self.combiners
        affordable = plan.n_members * plan.n_classes**2 <= _MOST_STACKED
        if plan.confidences and not plan.probabilities:
            return ["confidence_pool"]
        if not plan.probabilities:
            return ["confusion_pool" if affordable else "log_pool"]
        return ["log_pool", "linear_pool", "stacking"] if affordable else ["log_pool", "linear_pool"]

    def check(self, plan: Plan) -> None:
        for name in self._names(plan):
            build(Combiner, name).check(plan)

    def fit(self, p: Predictions) -> None:
        # Members largely repeat one another, so with a fixed penalty few of them would be shrunk far more than many.
        options = {"stacking": {"C": max(1, _STACKED_MEMBERS / p.n_members)}}
        self.parts = [build(Combiner, name, **options.get(name, {})).fitted(p) for name in self._names(Plan.of(p))]

    def support(self, p: Predictions) -> np.ndarray:
        return sum(part.probabilities(p) for part in self.parts) / len(self.parts)  # type: ignore[return-value]

    def get_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"parts": np.array([part.name for part in self.parts])}
        for place, part in enumerate(self.parts):
            state |= _nested(str(place), part.get_state())
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.parts = [build(Combiner, str(name)) for name in state["parts"]]
        for place, part in enumerate(self.parts):
            part.set_state(_under(str(place), state))
