"""Build, seed and name the scikit-learn estimators that users give as learners or ensembles."""

import ast
import hashlib
import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mcsx.components.base import Component
from mcsx.components.options import changed_options, option_text, plain, title_of
from mcsx.errors import McsxError

# The class names of these libraries are well known and do not clash, so a title leaves out the module.
_KNOWN_LIBRARIES = ("sklearn", "imblearn", "lightgbm", "xgboost", "catboost")
# In a title, the parameters that do not fit in this many characters are replaced with a hash.
_MAX_PARAMETER_TEXT = 40
# A title rounds a number that has more characters than this, as the numbers that a tuner draws do.
_MAX_NUMBER_TEXT = 8
# Parameters that make a library use one thread, print nothing and write no files. Each key lists the names of one
# parameter, and the first name is set unless the user has set one of them.
_QUIET_DEFAULTS: dict[str, dict[tuple[str, ...], Any]] = {
    "lightgbm": {("n_jobs", "num_threads"): 1, ("verbose", "verbosity"): -1},
    "xgboost": {("n_jobs", "nthread"): 1},
    "catboost": {
        ("thread_count",): 1,
        ("verbose", "silent", "logging_level", "verbose_eval"): False,
        ("allow_writing_files", "train_dir"): False,
        # CatBoost lists only the parameters that are set, and mcsx replaces only the seeds that are listed.
        ("random_seed", "random_state"): 0,
    },
}


def nested_estimators(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and all the estimators inside it, such as a pipeline's steps."""
    for value in (estimator, *estimator.get_params().values()):
        if _is_estimator(value):
            yield value


def make_quiet(estimator: Any) -> None:
    """Set the boosting libraries' models inside an estimator to use one thread, print nothing and write no files."""
    for part in nested_estimators(estimator):
        libraries = {cls.__module__.partition(".")[0] for cls in type(part).__mro__}
        for library in libraries & _QUIET_DEFAULTS.keys():
            for names, value in _QUIET_DEFAULTS[library].items():
                if all(part.get_params().get(name) is None for name in names):
                    part.set_params(**{names[0]: value})


def check_classifier(estimator: Any, kind: str) -> None:
    """Raise an error unless `estimator`, which a user gave as a component of this kind, is a classifier instance."""
    from sklearn.base import is_regressor

    if isinstance(estimator, type):
        raise McsxError(f"Pass an instance of the {kind}, such as {estimator.__name__}(), not its class.")
    # A stacking model hides its predict method until it has a final estimator, so ask its class too.
    can_predict = hasattr(estimator, "predict") or hasattr(type(estimator), "predict")
    if not can_predict or (hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)):
        raise McsxError(
            f"The {kind} {estimator!r} is not a classifier. Pass a classifier, or a pipeline that ends in one."
        )


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _short_class_name(path: str) -> str:
    """Shorten the import path of a well-known class: "sklearn.ensemble.BaggingClassifier" gives "Bagging"."""
    parts = path.replace(":", ".").split(".")
    return parts[-1].removesuffix("Classifier") if parts[0] in _KNOWN_LIBRARIES else path


def _names_a_class(value: Any) -> bool:
    return isinstance(value, Mapping) and "path" in value and set(value) <= {"path", "params"}


def _class_and_parameters(estimator: Any) -> tuple[str, dict[str, Any]]:
    """Return the short name of an estimator's class, and the parameters that differ from their defaults."""
    cls = type(estimator)
    defaults = {
        name: parameter.default
        for base in reversed(cls.__mro__)
        for name, parameter in inspect.signature(base.__init__).parameters.items()  # type: ignore[misc]
    }
    given = estimator.get_params(deep=False)
    changed = {name: value for name, value in given.items() if repr(value) != repr(defaults.get(name))}
    return _short_class_name(f"{cls.__module__}.{cls.__name__}".removeprefix("__main__.")), _described(changed)


def _described(value: Any) -> Any:
    """Convert a parameter's value to plain data, in which each estimator is a text such as "SVC(C=10)"."""
    if _is_estimator(value):
        name, parameters = _class_and_parameters(value)
    elif _names_a_class(value):
        name, parameters = _short_class_name(str(value["path"])), _described(value.get("params", {}))
    elif isinstance(value, Mapping):
        return {key: _described(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        return [_described(item) for item in value]
    else:
        return getattr(value, "__name__", plain(value))
    listed = ", ".join(option_text(*parameter) for parameter in sorted(parameters.items()))
    return f"{name}({listed})" if listed else name


def parse_estimator(text: str) -> tuple[str, dict[str, Any]]:
    """Return the short class name and the parameters of an estimator that is printed as `text`, such as "SVC(C=10)".

    Nothing is imported or run. Raise ValueError or SyntaxError if the text has anything but estimators and literals.
    """

    def value_of(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and not node.args:
            # The text has no modules, so assume that each class is from a well-known library.
            path = f"{_KNOWN_LIBRARIES[0]}.{ast.unparse(node.func)}"
            return {"path": path, "params": {keyword.arg: value_of(keyword.value) for keyword in node.keywords}}
        if isinstance(node, ast.List | ast.Tuple):
            return [value_of(item) for item in node.elts]
        return ast.literal_eval(node)

    estimator = value_of(ast.parse(text, mode="eval").body)
    if not _names_a_class(estimator):
        raise ValueError(f"{text} is not an estimator.")
    return _short_class_name(estimator["path"]), _described(estimator["params"])


def shortened(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the parameters that fit in a title, shortest first. Add a hash, "id", of any that are cut or rounded."""
    rounded = {name: _rounded(parameters[name]) for name in sorted(parameters)}
    lengths = {name: len(option_text(name, value)) for name, value in rounded.items()}
    kept: list[str] = []
    for name in sorted(lengths, key=lengths.__getitem__):
        if sum(lengths[other] for other in (*kept, name)) <= _MAX_PARAMETER_TEXT:
            kept.append(name)
    shown = {name: rounded[name] for name in sorted(kept)}
    inexact = [name for name in rounded if name not in kept or str(rounded[name]) != str(parameters[name])]
    if inexact:
        texts = [option_text(name, parameters[name]) for name in inexact]
        shown["id"] = hashlib.blake2b(str(texts).encode(), digest_size=3).hexdigest()
    return shown


def _rounded(value: Any) -> Any:
    return float(f"{value:.3g}") if isinstance(value, float) and len(str(value)) > _MAX_NUMBER_TEXT else value


class ImportedEstimator(Component):
    """A component whose options `path` and `params` name a classifier's class and its constructor's arguments."""

    path: str
    params: dict[str, Any]

    @classmethod
    def title_parts(cls, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        others = dict(options)
        name = _short_class_name(others.pop("path", cls.name))
        return name, shortened(_described(others.pop("params", {}))) | others

    def code_modules(self) -> list[str]:
        return [*super().code_modules(), *(type(part).__module__ for part in nested_estimators(self.estimator()))]

    def estimator(self) -> Any:
        from sklearn.base import is_classifier

        estimator = self._built({"path": self.path, "params": self.params})
        if not is_classifier(estimator):
            raise McsxError(f"'{self.path}' is not a classifier. Give a class such as {self.example['path']}.")
        return estimator

    def _built(self, value: Any) -> Any:
        """Copy a parameter's value, replacing each {path: …, params: …} in it with an instance of that class."""
        if _names_a_class(value):
            path, cls = value["path"], self._class(str(value["path"]))
            try:
                return cls(**self._built(value.get("params", {})))
            except TypeError as error:
                raise McsxError(f"{self.option_prefix()}params is not valid for {path}: {error}") from None
        if isinstance(value, Mapping):
            return {key: self._built(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        items = [self._built(item) for item in value]
        # scikit-learn wants a named estimator as a tuple, which YAML lacks.
        return tuple(items) if len(items) > 1 and isinstance(items[0], str) and _is_estimator(items[1]) else items

    def _class(self, path: str) -> Any:
        example = self.example["path"]
        try:
            cls = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise McsxError(f"'{path}' cannot be imported ({error}). Give a path such as {example}.") from None
        if not (isinstance(cls, type) and all(hasattr(cls, name) for name in ("fit", "get_params"))):
            raise McsxError(f"'{path}' is not a classifier. Give a class such as {example}.")
        return cls


@dataclass
class GivenEstimator(Component):
    """A component that wraps an estimator given from Python. Results call it by the estimator's class."""

    name = "given"
    model: Any

    def estimator(self) -> Any:
        from sklearn.base import clone

        return clone(self.model)

    def config(self) -> dict[str, Any]:
        name, parameters = _class_and_parameters(self.model)
        return {**parameters, **self._other_options(), "name": name}

    def title(self) -> str:
        name, parameters = _class_and_parameters(self.model)
        return title_of(name, shortened(parameters) | self._other_options())

    def _other_options(self) -> dict[str, Any]:
        return changed_options(type(self), {name: value for name, value in vars(self).items() if name != "model"})
