"""Links that open MLflow's UI on the charts that matter. A view is stored as a tag of the experiment."""

import json
from contextlib import suppress
from typing import Any, NamedTuple


class View(NamedTuple):
    """`runs` is a search condition."""

    key: str
    label: str
    runs: str
    heading: str
    kind: str
    metrics: tuple[str, ...]


_VIEWS = (
    View(
        "mcsx-runs",
        "The charts",
        "params.combiner != ''",
        "Step = members",
        "LINE",
        ("test/error", "train/diversity", "train/relevancy", "train/redundancy"),
    ),
    View(
        "mcsx-audits",
        "The audits",
        "params.`audit.folds` != ''",
        "Held out",
        "BAR",
        ("held_out/recommended", "held_out/best_single", "gain/mean"),
    ),
    View(
        "mcsx-panels",
        "The panels",
        "params.`consensus.seed` != ''",
        "Held out",
        "BAR",
        ("held_out/consensus", "held_out/vote", "panel/independent_members"),
    ),
)


def _state(view: View) -> dict[str, Any]:
    """MLflow adds a chart for every other metric, below these."""
    common = {"deleted": False, "isGenerated": False, "metricSectionId": view.key, "type": view.kind}
    axes = {"xAxisKey": "step", "xAxisScaleType": "linear", "scaleType": "linear", "lineSmoothness": 0}
    charts = [
        {**common, **axes, "uuid": f"{view.key}-{metric}", "metricKey": metric, "displayName": metric}
        for metric in view.metrics
    ]
    section = {"uuid": view.key, "name": view.heading, "display": True, "isReordered": True}
    return {
        "searchFilter": view.runs,
        "compareRunCharts": charts,
        "compareRunSections": [section | {"columns": 2, "cardHeight": 330}],
        "isAccordionReordered": True,
        "runsHiddenMode": "FIRST_20_RUNS",
    }


def chart_routes(client: Any, experiment_id: str) -> dict[str, str]:
    """By label, what follows the server's address: for runs and for audits, where the experiment has any."""
    from mlflow.exceptions import MlflowException

    plain = f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning&compareRunsMode=CHART"
    routes = {}
    for view in _VIEWS:
        # A store that cannot be written to has the plain link.
        with suppress(MlflowException):
            if client.search_runs([experiment_id], view.runs, max_results=1):
                client.set_experiment_tag(experiment_id, f"mlflow.sharedViewState.{view.key}", json.dumps(_state(view)))
                routes[view.label] = f"{plain}&viewStateShareKey={view.key}"
    return routes or {"The charts": plain}
