"""Trained combiners that give calibrated class probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from mcsx import Combiner, McsxError, Plan, Predictions, option
from mcsx.builtin.combiners.fixed import Rule
from mcsx.toolkit import LogLinearPool, PoolFit, build, fit_linear_pool, label_counts

# If members × classes² exceeds this limit, the default blend leaves out stacking and confusion_pool, whose number of
# parameters grows with that product.
_MAX_BLEND_PARAMETERS = 20_000
# In a blend with fewer members than this, stacking's C is raised from 1 to this number divided by the member count.
_STACKING_REFERENCE_MEMBERS = 20
# The candidate strengths of the penalty that shrinks each slice's weights towards the weights shared by all slices.
_SLICE_RIDGES = 4.0 ** np.arange(9)


def _as_one_member(probabilities: np.ndarray, p: Predictions) -> Predictions:
    """Return a copy of `p` whose members are replaced by one member that predicts `probabilities` (rows × classes)."""
    return replace(
        p,
        codes=probabilities.argmax(axis=1)[:, None],
        names=("pooled",),
        weights=np.ones(1),
        probabilities=probabilities[:, None],
        in_bag=None,
        confidences=None,
    )


def _add_prefix(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in state.items()}


def _strip_prefix(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{prefix}."): value for name, value in state.items() if name.startswith(f"{prefix}.")}


@dataclass(kw_only=True)
class _Pool(Rule):
    """A base for combiners that take the softmax of a learned, weighted sum of the predictions from `_pool_inputs`."""

    needs: ClassVar[tuple[str, ...]] = ("training",)
    calibrated = True
    learned_attributes: ClassVar[tuple[str, ...]] = ("weights", "offsets")
    ridge: float = option(1.0, "The strength of the L2 penalty on the learned weights.", above=0)

    def _pool_inputs(self, p: Predictions) -> Predictions:
        return p

    def fit(self, p: Predictions) -> None:
        inputs = self._pool_inputs(p)
        fit = LogLinearPool(inputs, self.ridge).fit(range(inputs.n_members))
        self.weights, self.offsets = fit.weights, fit.offsets

    def support(self, p: Predictions) -> np.ndarray:
        return _apply_pool(self.weights, self.offsets, self._pool_inputs(p))


def _apply_pool(weights: np.ndarray, offsets: np.ndarray, p: Predictions) -> np.ndarray:
    """Return class probabilities for `p`: the softmax of the members' weighted predictions plus class `offsets`."""
    # A pool with one weight per member was fitted to labels, so it must ignore any probabilities in the new rows.
    was_fitted_to_labels = weights.shape[1] == 1
    if was_fitted_to_labels:
        p = replace(p, probabilities=None)
    else:
        p.known_probabilities()  # This raises an error if the new rows have no probabilities.
    return PoolFit(tuple(range(p.n_members)), weights, offsets).probabilities(p)


@dataclass(kw_only=True)
class LogPool(_Pool):
    """Learns a weight for each member, and takes the softmax of the weighted sum of the members' predictions.

    The sum includes the members' log-probabilities and probabilities, or their votes if they give only predicted
    classes. It also includes a learned offset for each class.
    """

    name = "log_pool"
    needs_classes = False


@dataclass(kw_only=True)
class LinearPool(_Pool):
    """Learns a weighted mean of the members' probabilities, and then calibrates that mean."""

    name = "linear_pool"
    needs = ("training", "probabilities")
    learned_attributes = ("shares", "weights", "offsets")

    def fit(self, p: Predictions) -> None:
        self.shares = fit_linear_pool(p)
        super().fit(p)

    def _pool_inputs(self, p: Predictions) -> Predictions:
        return _as_one_member(np.einsum("rmk,m->rk", p.known_probabilities(), self.shares), p)


@dataclass(kw_only=True)
class ConfusionPool(_Pool):
    """Learns how much to trust each member when it predicts each class. It suits members that know only some classes.

    Each label is converted to class probabilities with the member's confusion matrix. The members' probabilities are
    then combined by a learned, weighted softmax, as in the combiner `log_pool`.
    """

    name = "confusion_pool"
    learned_attributes = ("meanings", "weights", "offsets")

    def check(self, plan: Plan) -> None:
        if plan.n_members * plan.n_classes**2 > 50 * _MAX_BLEND_PARAMETERS:
            raise McsxError(
                f"The combiner 'confusion_pool' cannot fit confusion matrices for {plan.n_members:,} members and "
                f"{plan.n_classes:,} classes, because they would be too large. Use the combiner 'log_pool' instead."
            )

    def fit(self, p: Predictions) -> None:
        counts = label_counts(p)
        # `meanings` holds P(true class | answer) for each member.
        self.meanings = counts / counts.sum(axis=2, keepdims=True)
        # Remove each training row from its counts, or the row's true label would leak into the pool's inputs.
        left_out = counts[np.arange(p.n_members), p.codes]
        left_out[np.arange(p.n_rows), :, p.truth] -= p.relative_weights[:, None]
        left_out /= left_out.sum(axis=2, keepdims=True)
        inputs = replace(p, probabilities=left_out)
        fit = LogLinearPool(inputs, self.ridge).fit(range(p.n_members))
        self.weights, self.offsets = fit.weights, fit.offsets

    def _pool_inputs(self, p: Predictions) -> Predictions:
        return replace(p, probabilities=self.meanings[np.arange(p.n_members), p.codes])


@dataclass(kw_only=True)
class Calibrated(_Pool):
    """Converts another combiner's class scores into calibrated probabilities, with a temperature and class offsets."""

    name = "calibrated"
    example = {"combiner": "vote"}
    combiner: str = option("sum", "The name of the combiner to calibrate.")

    def check(self, plan: Plan) -> None:
        build(Combiner, self.combiner).check(plan)

    def fit(self, p: Predictions) -> None:
        self.inner = build(Combiner, self.combiner).fitted(p)
        super().fit(p)

    def _pool_inputs(self, p: Predictions) -> Predictions:
        return _as_one_member(self.inner.probabilities(p), p)

    def get_state(self) -> dict[str, Any]:
        return _add_prefix("own", super().get_state()) | _add_prefix("inner", self.inner.get_state())

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(_strip_prefix("own", state))
        self.inner = build(Combiner, self.combiner)
        self.inner.set_state(_strip_prefix("inner", state))


@dataclass(kw_only=True)
class SlicedPool(_Pool):
    """Learns separate member weights for each slice of the rows, such as each language or topic.

    Each slice's weights are shrunk towards shared weights, which are fitted on all rows as in the combiner `log_pool`
    (a weighted softmax). The less the slices differ from one another, the stronger the shrinkage.
    """

    name = "sliced_pool"
    needs_classes = False
    needs = ("training", "slices")
    without_slices = "log_pool"
    tried_by_default = True
    learned_attributes = ("weights", "offsets", "slices", "changes")

    def fit(self, p: Predictions) -> None:
        assert p.slices is not None
        super().fit(p)
        shared = PoolFit(tuple(range(p.n_members)), self.weights, self.offsets)
        self.slices = np.unique(p.slices).astype(str)
        n_weights, row_weights = self.weights.size, p.relative_weights
        # Each slice's weights are one Newton step from the shared weights, computed in the eigenbasis of its Hessian.
        negative_gradients, curvatures, bases = [], [], []
        for name in self.slices:
            inside = p.slices == name
            gradient, hessian = LogLinearPool(p.take_rows(inside), self.ridge, row_weights[inside]).derivatives(shared)
            eigenvalues, eigenvectors = np.linalg.eigh(hessian[:n_weights, :n_weights])
            negative_gradients.append(-eigenvectors.T @ gradient[:n_weights])
            curvatures.append(np.maximum(eigenvalues, 0))
            bases.append(eigenvectors)
        steps = _shrunk_steps(np.array(negative_gradients), np.array(curvatures))
        self.changes = np.einsum("sij,sj->si", bases, steps).reshape(-1, *self.weights.shape)

    def support(self, p: Predictions) -> np.ndarray:
        # Rows of a slice that did not occur in training keep this support, which comes from the shared weights.
        support = super().support(p)
        for name, change in zip(self.slices, self.changes, strict=True):
            inside = p.slices == name
            if inside.any():
                weights = np.maximum(self.weights + change, 0)
                support[inside] = _apply_pool(weights, self.offsets, p.take_rows(inside))
        return support


def _shrunk_steps(negative_gradients: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """Return how much to change the member weights for each slice (a category of rows, such as one language).

    The change is one Newton step, starting from the weights that were fitted on all rows. An L2 penalty makes the step
    smaller. The penalty's strength is chosen to maximise the marginal likelihood (by Laplace's approximation).
    """

    def log_evidence(ridge: float) -> float:
        return float(np.sum(negative_gradients**2 / (curvatures + ridge) - np.log1p(curvatures / ridge)))

    return negative_gradients / (curvatures + max(_SLICE_RIDGES, key=log_evidence))


@dataclass(kw_only=True)
class Blend(Rule):
    """Averages the probabilities of several combiners, which is more stable than choosing one combiner."""

    name = "blend"
    needs_classes = False
    needs = ("training",)
    tried_by_default = True
    combiners: list[str] | None = option(
        None,
        "The combiners to average. The default depends on what the members give. Probabilities: log_pool, linear_pool "
        "and stacking. Labels with confidences: confidence_pool. Only labels: confusion_pool. If members × classes² "
        "exceeds 20,000, or the answers are open or sampled, stacking is left out and log_pool replaces "
        "confusion_pool.",
    )

    @property
    def calibrated(self) -> bool:  # type: ignore[override]
        return all(build(Combiner, name).calibrated for name in self.combiners or ())

    def _combiner_names(self, plan: Plan) -> list[str]:
        if self.combiners:
            return self.combiners
        is_small = plan.n_members * plan.n_classes**2 <= _MAX_BLEND_PARAMETERS
        if plan.confidences and not plan.probabilities:
            return ["confidence_pool"]
        if not plan.probabilities:
            return ["confusion_pool" if is_small and not (plan.open or plan.samples) else "log_pool"]
        return ["log_pool", "linear_pool", "stacking"] if is_small else ["log_pool", "linear_pool"]

    def check(self, plan: Plan) -> None:
        # Building a combiner takes longer than applying it to a row, so the fitted ones are reused.
        fitted = {part.name: part for part in getattr(self, "parts", ())}
        for name in self._combiner_names(plan):
            (fitted.get(name) or build(Combiner, name)).check_fully(plan)

    def fit(self, p: Predictions) -> None:
        # Members mostly repeat one another, so many members can spread one weight among them and pay less L2 penalty.
        # With a fixed C, a small ensemble would therefore be regularised much more strongly than a large one.
        options = {"stacking": {"C": max(1, _STACKING_REFERENCE_MEMBERS / p.n_members)}}
        self.parts = [
            build(Combiner, name, **options.get(name, {})).fitted(p) for name in self._combiner_names(Plan.of(p))
        ]

    def support(self, p: Predictions) -> np.ndarray:
        return sum(part.probabilities(p) for part in self.parts) / len(self.parts)  # type: ignore[return-value]

    def get_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"parts": np.array([part.name for part in self.parts])}
        for index, part in enumerate(self.parts):
            state |= _add_prefix(str(index), part.get_state())
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.parts = [build(Combiner, str(name)) for name in state["parts"]]
        for index, part in enumerate(self.parts):
            part.set_state(_strip_prefix(str(index), state))
