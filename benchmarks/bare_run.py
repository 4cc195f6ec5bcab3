"""The default command's baseline: import the same libraries, open the store and log as many points."""

import importlib
import os
import sys

LIBRARIES = (
    *(
        "hydra",
        "pluggy",
        "pydantic",
        "numba",
        "pandas",
        "pyarrow",
        "sklearn.datasets",
        "sklearn.preprocessing",
    ),
    *("scipy.cluster.hierarchy", "matplotlib.figure", "jinja2", "rich.table"),
)

if __name__ == "__main__":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name in LIBRARIES:
        importlib.import_module(name)
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    client = MlflowClient("sqlite:///mlflow.db")
    run = client.create_run("0").info.run_id
    client.log_batch(run, [Metric(f"m{point // 100}", point / 7, 0, point % 100) for point in range(int(sys.argv[1]))])
    client.set_terminated(run)
