"""The public class `Recommendation`, and its JSON file format, which uses no pickle."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Objective
from mcsx.components.registry import build, registry
from mcsx.errors import McsxError, error_text
from mcsx.fitting.combination import Combination
from mcsx.predictions import Predictions
from mcsx.predictions.labels import Vocabulary
from mcsx.predictions.normalising import CUSTOM, normalise_name
from mcsx.predictions.panel import Panel
from mcsx.predictions.samples import count_drawn, count_range
from mcsx.readers.answers import KEPT_OPTIONS
from mcsx.recommendation import integrity
from mcsx.recommendation.baseline import Baseline
from mcsx.recommendation.call_members import call_members, call_members_async, kept_members
from mcsx.recommendation.fallbacks import Fallbacks
from mcsx.recommendation.guarantee import Guarantee
from mcsx.recommendation.rule import DecisionRule
from mcsx.results.files import RECOMMENDATION, json_text, read_json, write_atomically

# The version of the layout of recommendation.json.
FORMAT = 2
# A rule with a guarantee, open answers, repeated samples or ratings is saved in this later version, so that an older
# release refuses it. That release would otherwise apply it wrongly: for example, it would decide the deferred rows.
LATEST_FORMAT = 3
FILE = RECOMMENDATION
# The fields that files of format 1 do not have.
_ADDED_IN_FORMAT_2 = ("logits", "slices", "abstain", "gains", "scored_by_probabilities", "left_out")


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(DecisionRule):
    """The members to use and a fitted combiner, which together predict new rows.

    Get one from `Audit.recommendation` or `Consensus.recommendation`, or from a saved file with `Recommendation.load`.

    Attributes
    ----------
    members : tuple of str
        The names of the members to use.
    weights : ndarray of shape (members,)
        The weight of each member.
    classes : ndarray of shape (classes,)
        The class labels, in the order of the columns of `predict_proba`.
    combiner : Combiner
        The fitted rule that turns the members' answers into one prediction.
    soft : bool
        Whether the members gave probabilities, rather than labels.
    positive, logits, slices, abstain
        The options of `read_predictions` with which the audited files were read. New files are read in the same way.
    gains : ndarray or None
        The tuned decision thresholds, if there are any. A vector holds one weight per class, and the prediction is the
        class with the highest probability times weight. A matrix holds the utility of each prediction (column) for each
        true class (row), and the prediction is the class with the highest expected utility.
    scored_by_probabilities : bool
        Whether the audit optimised a score that is computed from probabilities, such as log-loss. If so,
        `mcsx apply --like` writes probabilities by default, instead of labels.
    left_out : tuple of str
        The names of the audited members that were not kept.
    layout : dict or None
        The names of the columns that held the row ids and, in a long table, the members and their answers. New files
        that have these columns are read in the same way, however few rows they have. The key "ratings" marks a
        rule whose answers are ordered ratings.
    answer_rates : ndarray of shape (members,) or None
        The share of the audited rows that each member answered. A member that answers far fewer of the new rows causes
        a warning. If the shares are unknown, only a member that answers no row does.
    baseline : Baseline or None
        How the members answered the audited rows, without the rows' text, ids or true labels. `mcsx.monitor` compares
        new rows with it.
    guarantee : Guarantee or None
        The limit that `max_error` or `min_recall` asked for, with the attributes `kind`, `limit`, `confidence` and
        `threshold`. It is about the rows for which `accepts` is True.
    fallbacks : Fallbacks or None
        The rules for the rows on which a member is down. Its attribute `combiners` holds one that was fitted without
        each member, and `standby` names the audited member, if any, that is called only on such rows.
    gives_confidences : tuple of str or None
        The names of the audited members that gave a confidence with their labels, if that is known.
    normalise : str, function or None
        For open answers, how they are normalised, as in `Predictions.from_answers`. `classes` is then empty. It is
        "custom" if the user's function must be given again.
    n_samples : ndarray of shape (members, 2) or None
        If the audited members gave several samples per row, the fewest and the most that each gave. The rule applies to
        any number of samples, but its guarantee accepts only rows within this range.
    """

    def ask(self, members: Mapping[str, Any], X: Any, slices: Any = None) -> Predictions:
        """Call each member only on the rows that need its answer. Pass the result to `predict` to get the labels.

        If a member raises an error or gives an unreadable answer, mcsx warns, and `degraded` marks the rows concerned.

        Parameters
        ----------
        members : dict of str to function or classifier
            The members to call, by name. A function takes some rows of X. It returns a label for each row, a tuple
            (labels, confidences), a list of (label, confidence) pairs, or probabilities of shape (rows, classes).
            If the standby member, `fallbacks.standby`, is given, it is called where a kept member is down.
        X : array, data frame or list
            The new rows, in the form that the members accept.
        slices : array-like of shape (rows,), optional
            The slice (subgroup, such as the language) of each row. Needed only if the combiner weights the members
            differently in each slice.

        Returns
        -------
        Predictions
            The members' answers, with an abstention wherever a member was not called.
        """
        return call_members(self, kept_members(self, members), X, slices).finish()

    async def ask_async(
        self,
        members: Mapping[str, Any],
        X: Any,
        slices: Any = None,
        *,
        timeout: float | Mapping[str, float] | None = None,
    ) -> Predictions:
        """Call the members like `ask`, but at the same time, unless a cascade must wait for an earlier answer.

        Parameters
        ----------
        members : dict of str to function or classifier
            As in `ask`. A function may be asynchronous. Other functions and classifiers run in threads.
        X, slices
            As in `ask`.
        timeout : float or dict of str to float, optional
            The number of seconds to wait for each member, or for the members that a dict names. A member that takes
            longer has failed on the rows that it has not answered. By default there is no limit.

        Returns
        -------
        Predictions
            The members' answers, with an abstention wherever a member was not called or failed.
        """
        return await call_members_async(self, kept_members(self, members), X, slices, timeout)

    def to_classifier(self, models: Mapping[str, Any]) -> Any:
        """Build a scikit-learn classifier that calls the kept models where needed, and combines their answers.

        Parameters
        ----------
        models : dict of str to classifier
            The fitted models, by member name. Models that are neither kept nor the standby member are ignored.

        Returns
        -------
        classifier
            An already fitted classifier, with `predict`, `predict_proba`, `score` and `classes_`. Under a guarantee,
            use its `predict_frame`, which marks the deferred rows.
        """
        from mcsx.recommendation.estimator import RecommendedClassifier

        return RecommendedClassifier(self, kept_members(self, models))

    def __repr__(self) -> str:
        promise = f"; {self.guarantee.kind}={self.guarantee.limit:g}" if self.guarantee else ""
        if self.guarantee and self.guarantee.threshold is None:
            promise += " was not met, so every row is deferred"
        return f"Recommendation({self.combiner.title()} of {', '.join(self.members)}{promise})"

    def to_json(self) -> str:
        """Return the recommendation as the JSON text that `save` writes."""
        is_later_format = self.guarantee or self.open or self.n_samples is not None or "ordinal" in self.reading
        content = {
            "format": LATEST_FORMAT if is_later_format else FORMAT,
            "members": self.members,
            "weights": self.weights,
            "classes": self.classes,
            "soft": self.soft,
            "positive": self.positive,
            **{name: getattr(self, name) for name in _ADDED_IN_FORMAT_2},
            **({"layout": self.layout} if self.layout else {}),
            "answer_rates": self.answer_rates,
            **({"guarantee": asdict(self.guarantee)} if self.guarantee else {}),
            **({} if self.gives_confidences is None else {"gives_confidences": self.gives_confidences}),
            **({"normalise": normalise_name(self.normalise)} if self.normalise else {}),
            **({} if self.n_samples is None else {"n_samples": self.n_samples}),
            **_combiner_content(self.combiner),
            **(_fallback_content(self.fallbacks) if self.fallbacks else {}),
            **({"baseline": self.baseline.to_content()} if self.baseline else {}),
        }
        return json_text(content | {integrity.CHECKSUM: integrity.checksum(json_text(content))})

    def save(self, path: str | Path) -> None:
        """Write the recommendation to the file `path` as JSON, without pickle."""
        write_atomically(Path(path).expanduser(), self.to_json())

    @classmethod
    def load(cls, path: str | Path, normalise: Callable[[str], Any] | None = None) -> "Recommendation":
        """Read a saved recommendation from its file, or from the folder of the audit that wrote it.

        A damaged file raises an error.

        Parameters
        ----------
        path : str or Path
            The file or the folder.
        normalise : function, optional
            For open answers that were normalised with your own function: that function, which the file cannot hold.
        """
        path = recommendation_file(path)
        content = read_json(path, f"an audit's {FILE}", LATEST_FORMAT)
        if "unsaved" in content:
            raise McsxError(f"'{path}' holds no recommendation. {content['unsaved']}")
        with _explaining_damage(path):
            integrity.check_checksum(content)
            name = str(content["combiner"]["name"])
        entry = registry().entries("combiner").get(name)
        if entry is None:
            raise McsxError(
                f"The recommendation '{path}' uses the combiner '{name}', which is not installed. Install the plugin "
                "that provides it, or upgrade mcsx."
            )
        with _explaining_damage(path, entry.package):
            saved = cls._of_content(content)
            integrity.check_fields(saved)
            # A plugin's combiner may rightly learn any numbers, and may need more than answers to predict.
            if integrity.CHECKSUM not in content and entry.package == "mcsx":
                integrity.check_learned_state(saved)
        if normalise and saved.normalise != CUSTOM:
            raise McsxError(f"The recommendation '{path}' was not made with a function of yours. Leave normalise out.")
        return replace(saved, normalise=normalise) if normalise else saved

    @classmethod
    def _of_content(cls, content: dict[str, Any]) -> "Recommendation":
        combiner = _combiner_of(content)
        vocabulary = Vocabulary(content["classes"])
        # The learned arrays follow the sorted classes, so a class that is out of order would get another's numbers.
        codes = vocabulary.codes_of(map(vocabulary.find, content["classes"]))[:-1]
        if combiner.trained and codes.tolist() != list(range(len(codes))):
            raise ValueError("'classes' must list each class once, in sorted order")
        added: dict[str, Any] = {"abstain": []}
        if content["format"] >= 2:
            added = {name: content[name] for name in _ADDED_IN_FORMAT_2}
            added.update(gains=_optional_array(added["gains"]), left_out=tuple(added["left_out"]))
        if "normalise" in content:
            added["normalise"] = content["normalise"]
        explains_format = {"normalise", "n_samples"} & {*content} or "ratings" in (content.get("layout") or {})
        if "guarantee" in content or (content["format"] >= LATEST_FORMAT and not explains_format):
            added["guarantee"] = Guarantee(**content["guarantee"])
        if "fallbacks" in content:
            added["fallbacks"] = Fallbacks(tuple(map(_combiner_of, content["fallbacks"])), content["standby"])
        if "gives_confidences" in content:
            added["gives_confidences"] = tuple(content["gives_confidences"])
        return cls(
            tuple(content["members"]),
            np.array(content["weights"], dtype=float),
            vocabulary.classes,
            combiner,
            content["soft"],
            content["positive"],
            layout=content.get("layout"),
            answer_rates=_optional_array(content.get("answer_rates")),
            n_samples=_optional_array(content.get("n_samples")),
            baseline=Baseline.of_content(content["baseline"]) if "baseline" in content else None,
            **added,
        )


def recommendation_file(path: str | Path) -> Path:
    """Return the path of a recommendation's file, given that path or the folder that holds the file."""
    path = Path(path).expanduser()
    return path / FILE if path.is_dir() else path


def _combiner_content(combiner: Combiner) -> dict[str, Any]:
    return {"combiner": combiner.config(), "learned": encoded_state(combiner)}


def _combiner_of(content: Mapping[str, Any]) -> Combiner:
    combiner = build(Combiner, content["combiner"])
    combiner.set_state(decoded_state(content["learned"]))
    return combiner


def _fallback_content(fallbacks: Fallbacks) -> dict[str, Any]:
    return {"standby": fallbacks.standby, "fallbacks": list(map(_combiner_content, fallbacks.combiners))}


def _optional_array(values: Any) -> np.ndarray | None:
    return None if values is None else np.array(values, dtype=float)


@contextmanager
def _explaining_damage(path: Path, package: str = "mcsx") -> Iterator[None]:
    """Report any error in the block as damage to the file. `package` is the one that provides the file's combiner."""
    try:
        yield
    except ImportError as error:
        raise McsxError(f"The recommendation '{path}' needs a package that is not installed. {error}") from None
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError) else error_text(error)
        if isinstance(error, KeyError):
            reason = f"it lacks the key {error}"
        other_cause = "" if package == "mcsx" else f" The file may also come from another version of {package}."
        raise McsxError(
            f"'{path}' is not an audit's {FILE}, or is damaged ({reason.rstrip('.')}). Restore it from a copy, or run "
            f"the audit or consensus again.{other_cause}"
        ) from None


def build_recommendation(combination: Combination, p: Predictions, objective: Objective) -> Recommendation:
    """Build a `Recommendation` from the members and the combiner that an audit chose.

    It also stores the options with which the predictions `p` were read from file, so that new files are read alike.
    """
    # Only the names and weights of the kept members are needed, so one row is enough.
    kept = combination.selection.apply(p.take_rows(slice(1)))
    kept_indices = list(combination.selection.members)
    has_confidences: Any = () if p.confidences is None else np.flatnonzero(~np.isnan(p.confidences).all(axis=0))
    answer_rates = dict(zip(p.names, p.answered.mean(axis=0), strict=True))
    return Recommendation(
        kept.names,
        kept.weights,
        p.classes[:0] if p.open else p.classes,
        combination.combiner,
        soft=p.probabilities is not None,
        gains=combination.gains,
        scored_by_probabilities=objective.reads == "probabilities",
        left_out=tuple(name for name in p.names if name not in kept.names),
        answer_rates=np.array([answer_rates[name] for name in kept.names]),
        n_samples=None if p.samples is None else count_range(count_drawn(p.samples))[kept_indices],
        gives_confidences=tuple(p.names[member] for member in has_confidences),
        **{name: p.reading[name] for name in (*KEPT_OPTIONS, "abstain", "layout", "normalise") if name in p.reading},
    )


def build_panel_recommendation(combiner: Combiner, panel: Panel, reading: Mapping[str, Any]) -> Recommendation:
    """Build the `Recommendation` of a consensus, which keeps every member. `reading` says how files are read."""
    n_rows, n_members, _ = panel.shape
    answer_rates = np.bincount(panel.members, minlength=n_members) / n_rows
    weights = np.ones(n_members)
    classes = panel.classes[:0] if panel.open else panel.classes
    n_samples = None if panel.n_samples is None else count_range(panel.n_samples)
    return Recommendation(
        panel.names, weights, classes, combiner, answer_rates=answer_rates, n_samples=n_samples, **reading
    )


def encoded_state(combiner: Combiner) -> dict[str, str]:
    """Encode each attribute that the combiner has learned as base64 text in NumPy's .npy format."""
    texts = {}
    for name, value in combiner.get_state().items():
        buffer = io.BytesIO()
        try:
            np.save(buffer, np.asarray(value), allow_pickle=False)
        except ValueError:
            raise McsxError(
                f"The combiner '{combiner.name}' cannot be saved: its attribute '{name}' is not a number, a string or "
                "an array. To fix this, implement get_state and set_state in the combiner's class."
            ) from None
        texts[name] = base64.b64encode(buffer.getvalue()).decode()
    return texts


def decoded_state(texts: Mapping[str, str]) -> dict[str, Any]:
    state = {}
    for name, text in texts.items():
        try:
            buffer = io.BytesIO(base64.b64decode(text, validate=True))
            array = np.load(buffer, allow_pickle=False)
            is_whole = not buffer.read()
        except Exception:  # NumPy raises many kinds of error for a damaged header.
            is_whole = False
        if not is_whole:
            raise ValueError(f"the learned array '{name}' cannot be read")
        state[name] = array if array.ndim else array.item()
    return state
