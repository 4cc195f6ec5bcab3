"""Log a classifier as an MLflow model, which MLflow can then register and serve."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from mcsx.errors import McsxError, collecting_notes
from mcsx.results.mlflow.process import mlflow_silenced


@dataclass(eq=False)
class ServedClassifier:
    """The function that a logged model calls. Users store its pickle, so list it in `moved.py` if it moves."""

    classifier: Any

    # MLflow requires this parameter name, and would take an annotation as the schema of the input.
    def __call__(self, model_input):  # type: ignore[no-untyped-def]
        return self.classifier.predict_frame(model_input)


def log_model(classifier: Any, input_example: Any, name: str = "model", **options: Any) -> Any:
    """Log a fitted classifier to MLflow, so that `mlflow models serve` can serve it.

    The served model returns the table of the classifier's `predict_frame`. It is logged to MLflow's current tracking
    store, and to the active run if there is one. It is stored as a pickle.

    Parameters
    ----------
    classifier : classifier
        A fitted `EnsembleClassifier`, or the result of `Recommendation.to_classifier`.
    input_example : data frame or array
        A few rows of features. MLflow stores them, and checks every request against their columns and types.
    name : str, default "model"
        The name of the logged model.
    **options
        Other arguments of `mlflow.pyfunc.log_model`, such as `registered_model_name`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        MLflow's description of the logged model, with its `model_uri`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = mcsx.EnsembleClassifier(size=10).fit(X, y)
    >>> list(model.predict_frame(X[:3]))
    ['prediction', 'probability:0', 'probability:1', 'probability:2']
    >>> logged = mcsx.log_model(model, X[:3], registered_model_name="wine")  # doctest: +SKIP
    """
    if not hasattr(classifier, "predict_frame"):
        raise McsxError(
            f"A {type(classifier).__name__} cannot be logged. Give a fitted EnsembleClassifier, or the result of "
            "recommendation.to_classifier(models)."
        )
    # MLflow would log a model that fails on its own example, so try the example first.
    classifier.predict_frame(input_example)
    if not {"pip_requirements", "conda_env", "extra_pip_requirements"} & set(options):
        # MLflow's search for the model's requirements misses mcsx if it was installed from a clone.
        options["extra_pip_requirements"] = [f"mcsx=={version('mcsx')}"]
    # MLflow's advice to add type hints overrides warning filters, so collect it as a note that nobody reads.
    with mlflow_silenced(), collecting_notes():
        import mlflow.pyfunc

        served = ServedClassifier(classifier)
        return mlflow.pyfunc.log_model(name=name, python_model=served, input_example=input_example, **options)
