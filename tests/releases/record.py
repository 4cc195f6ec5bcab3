"""Record what a release computes and stores, for the tests beside this file to compare with.

    python tests/releases/record.py outputs curves pickles toolkit store

Each recording is made by the release's own code, which is taken with `git archive` and run in a temporary folder,
so it does not matter what is checked out. Never record again to make a test pass.

outputs   From a5f16c1, into reference/a5f16c1/. Each of `COMMANDS` is run through the command line, on scikit-learn's
          bundled data or on the seeded tables of `write_inputs`. Its CSV and JSON files are kept in one compressed
          JSON file, without prose, timings, ids, paths and versions. The audits and the stress run also try the
          methods of plugins/mcsx-example, so it must be installed, as `make` does.
curves    From 1ec2505, into reference/1ec2505.csv.gz. Each of `FIRST_RUNS` is run through the command line, and the
          rows of its curves.csv and profiles.csv are kept.
pickles   From a5f16c1, into ../formats/2/pickles/. The objects are made through the Python interface, on iris, and
          expected.json holds what they predict.
toolkit   From a5f16c1, into the same folder: one pickle with an instance of each class in `mcsx.toolkit`.
store     From a5f16c1, into ../formats/2/store.tar.xz. A run and an audit are logged through the command line. The
          reports are dropped, and the folder, user and host are given neutral names.

The public names of a release are recorded by surface.py.
"""

import base64
import csv
import gzip
import io
import json
import os
import pickle
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import mcsx

HERE = Path(__file__).resolve().parent
OUTPUTS = HERE / "reference" / "a5f16c1"
CURVES = HERE / "reference" / "1ec2505.csv.gz"
PICKLES = HERE.parent / "formats" / "2" / "pickles"
STORE = HERE.parent / "formats" / "2" / "store.tar.xz"

SMALL = ["dataset=wine", "protocol.repeats=1", "cache.enabled=false"]
UNTRACKED = [*SMALL, "tracking.enabled=false"]
SWEPT = ["dataset=iris,wine", "ensemble=adaboost,bagging,random_subspace", "ensemble.size=4", "metrics=error"]
# Each list of commands writes the folder "out".
COMMANDS = {
    "run": [[*UNTRACKED, "ensemble.size=8", "metrics=[default,study]", "out=out"]],
    "stress": [[*UNTRACKED, "ensemble=bagging", "ensemble.size=5", "combiner=sum", "metrics=stress", "out=out"]],
    "audit": [
        ["audit", "probabilities.csv", "--no-tracking", "--out", "out"],
        ["apply", "out", "probabilities.csv", "--probabilities", "--out", "out/applied.csv"],
    ],
    "cascade": [
        ["audit", "confidences.csv", "--costs", "costs.csv", "--no-tracking", "--out", "out"],
        ["apply", "out", "confidences.csv", "--out", "out/applied.csv"],
    ],
    "consensus": [["consensus", "panel.csv", "--no-tracking", "--out", "out"]],
    "comparison": [
        ["-m", *SWEPT, "protocol.repeats=2", "cache.enabled=false", "out=sweep"],
        ["compare", "--out", "out"],
    ],
}
# Keys and columns that must stay, but whose values are prose or vary from one run to the next.
UNCOMPARED = {"command", "in_words", "notes", "reason", "reasons", "versions"}

SIZED = ["adaboost", "bagging", "random_forest", "extra_trees", "random_subspace", "rotation_forest"]
FIRST_COMBINERS = [
    *("vote", "sum", "product", "min", "max", "median", "trimmed_mean", "borda"),
    *("log_odds", "learned_vote", "naive_bayes", "bks", "decision_templates", "stacking"),
]
FIRST_SELECTORS = ["top_k", "mrmr", "jmi", "cmim", "eq8"]
BAGGED = ["ensemble=bagging", "ensemble.size=5"]
FIRST_RUNS = {
    **{name: [f"ensemble={name}", "ensemble.size=5", "metrics=[default,study]"] for name in SIZED},
    "heterogeneous": ["ensemble=heterogeneous"],
    "multiview": ["ensemble=multiview", "ensemble.views={a:[a*],m:[m*],p:[p*]}"],
    **{name: [*BAGGED, f"combiner={name}", "metrics=scores"] for name in FIRST_COMBINERS},
    **{name: [*BAGGED, f"selector={name}", "selector.keep=3"] for name in FIRST_SELECTORS},
    "stress": ["ensemble.size=5", "combiner=sum", "metrics=stress"],
    "resample": [*BAGGED, "protocol=resample", "protocol.repeats=2", "metrics=bias_variance"],
}


def command_line(*arguments):
    (script,) = entry_points(group="console_scripts", name="mcsx")
    assert script.load()(list(arguments)) == 0


def write_inputs():
    """Write the synthetic tables into the working folder."""
    rng = np.random.RandomState(0)  # NumPy keeps this generator's draws the same in every version.
    y = rng.randint(2, size=300)
    noise = 0.5 * rng.normal(size=(300, 1)) + rng.normal(size=(300, 5))
    scores = np.linspace(0.6, 1.2, 5) * (2 * y[:, None] - 1) + noise
    table = pd.DataFrame(1 / (1 + np.exp(-scores)), columns=list("abcde"))
    table.round(4).assign(y=y).to_csv("probabilities.csv", index=False)

    classes, y, columns = np.array(["bird", "cat", "dog"]), rng.randint(3, size=400), {}
    for name, skill in {"small": 1.4, "medium": 1.7, "large": 2.3}.items():
        odds = np.exp(skill * np.eye(3)[y] + rng.normal(size=(400, 3)))
        columns[name] = classes[odds.argmax(axis=1)]
        columns[f"{name}:confidence"] = (odds.max(axis=1) / odds.sum(axis=1)).round(4)
    pd.DataFrame(columns).assign(y=classes[y]).to_csv("confidences.csv", index=False)
    Path("costs.csv").write_text("member,cost\nsmall,1\nmedium,3\nlarge,20\n")

    answers = []
    for item, truth in enumerate(rng.randint(3, size=200)):
        for judge, skill in enumerate(np.linspace(0.4, 0.8, 6)):
            answer = truth if rng.rand() < skill else rng.randint(3)
            if rng.rand() < 0.8:
                answers.append((f"q{item}", f"j{judge}", classes[answer], classes[truth] if item < 60 else None))
    pd.DataFrame(answers, columns=["item", "judge", "answer", "gold"]).to_csv("panel.csv", index=False)


def as_value(cell):
    """Read a cell as a number, or as a list of numbers, if it is one."""
    for kind in (json.loads,) if cell.startswith("[") else (int, float):
        try:
            return kind(cell)
        except ValueError:
            continue
    return cell


def content_of(path):
    """Read a CSV file by column, or a JSON file with its arrays decoded and its run id blanked."""
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            header, *rows = csv.reader(file)
            values = {name: [as_value(row[at]) for row in rows] for at, name in enumerate(header)}
            return {"columns": header, "values": values}
        content = json.load(file)
    if path.name == "summary.json":
        content["id"] = None
    if path.name == "recommendation.json":
        for name, text in content["learned"].items():
            content["learned"][name] = np.load(io.BytesIO(base64.b64decode(text))).tolist()
    return content


def comparable(value):
    """Blank the values that are prose, or that vary from one run to the next."""
    if isinstance(value, dict):
        return {key: None if key in UNCOMPARED else comparable(part) for key, part in value.items()}
    if isinstance(value, list):
        return [comparable(part) for part in value]
    return value


def outputs_of(name, call):
    """Run some of `COMMANDS` in the working folder, and return the content of their files by name."""
    write_inputs()
    for arguments in COMMANDS[name]:
        call(*arguments)
    files = [path for path in sorted(Path("out").rglob("*")) if path.suffix in (".csv", ".json")]
    return {path.relative_to("out").as_posix(): comparable(content_of(path)) for path in files}


def curves_of(name, call):
    """Make one of `FIRST_RUNS`, and return its curves and profiles as one table of text."""
    call(*UNTRACKED, *FIRST_RUNS[name], f"out={name}")
    tables = [pd.read_csv(f"{name}/{file}.csv", dtype=str).assign(file=file) for file in ("curves", "profiles")]
    return pd.concat(tables, ignore_index=True).assign(run=name)


def write_compressed(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, mtime=0))


def record_outputs():
    start = Path.cwd()
    for name in COMMANDS:
        (start / name).mkdir()
        os.chdir(start / name)
        write_compressed(OUTPUTS / f"{name}.json.gz", json.dumps(outputs_of(name, command_line)).encode())


def record_curves():
    table = pd.concat([curves_of(name, command_line) for name in FIRST_RUNS])
    write_compressed(CURVES, table.to_csv(index=False).encode())


def iris():
    """Return the features, the labels and a few rows to predict, some of them near the classes' border."""
    X, y = load_iris(return_X_y=True)
    return X, y, X[[1, 51, 77, 83, 101, 119, 133]] + 0.013


def as_frame(X):
    """Name iris's columns, and leave gaps in two of them."""
    frame = pd.DataFrame(X, columns=["sepal length", "sepal width", "petal length", "petal width"])
    frame.iloc[::3, 2] = frame.iloc[1::5, 3] = np.nan
    return frame


def classifiers():
    """Return unfitted classifiers that between them use every built-in method that a classifier can use."""

    def small(ensemble="bagging", combiner="vote", size=3, **options):
        return mcsx.EnsembleClassifier(ensemble, combiner, size, random_state=0, **options)

    combiners = [*FIRST_COMBINERS, "usual", "linear_pool", "log_pool", "confusion_pool", "calibrated"]
    combiners += ["blend", "confidence_pool", "cascade", "dawid_skene", "one_coin", "consensus"]
    selectors = [*FIRST_SELECTORS, "stepwise", "greedy", "caruana"]
    views = {"name": "multiview", "views": {"sepal": ["x0", "x1"], "petal": "x[23]"}}
    imported = {"name": "sklearn", "path": "sklearn.linear_model.RidgeClassifier", "standardise": True}
    subspaces, build = {"ensemble": "random_subspace", "learner": "naive_bayes"}, mcsx.toolkit.build
    return {
        **{f"ensemble-{name}": small(name) for name in [*SIZED, "heterogeneous"]},
        "ensemble-gradient_boosting": small("gradient_boosting", "product"),
        "ensemble-multiview": small(views),
        **{f"learner-{name}": small(learner=name) for name in ("tree", "logistic", "naive_bayes", "knn")},
        "learner-sklearn": small(learner=imported),
        "learner-given": small(learner=GaussianNB()),
        **{f"combiner-{name}": small(combiner=name, **subspaces) for name in combiners},
        "combiner-tandem_vote": small(combiner="tandem_vote"),
        **{f"selector-{name}": small(size=4, selector=name, keep=2, **subspaces) for name in selectors},
        "instances": small(
            build(mcsx.Ensemble, "heterogeneous", learners=[build(mcsx.Learner, "knn"), "tree", "logistic"]),
            build(mcsx.Combiner, "calibrated", combiner="median"),
            learner=build(mcsx.Learner, "tree", max_depth=2),
            selector=build(mcsx.Selector, "top_k", keep=2, objective="brier"),
        ),
    }


def components():
    """Return an instance of each built-in method, as a classifier's parameters may hold them."""
    kinds = {kind.kind: kind for kind in (mcsx.Ensemble, mcsx.Learner, mcsx.Selector, mcsx.Combiner, mcsx.Objective)}
    required = {
        "sklearn": {"path": "sklearn.naive_bayes.GaussianNB"},
        "predictions": {"path": "predictions.csv"},
        "cost": {"matrix": [[0, 1], [5, 0]]},
        "scorer": {"scorer": "accuracy"},
        "function": {"function": "sklearn.metrics.accuracy_score"},
    }
    headings = "\n".join(json.loads((HERE / "a5f16c1.json").read_text())["config"])
    named = re.findall(rf"^(?:--)?({'|'.join(kinds)})[= ](\w+)$", headings, re.MULTILINE)
    return {f"{kind}={name}": mcsx.toolkit.build(kinds[kind], name, **required.get(name, {})) for kind, name in named}


def recommendations():
    """Return three fitted models, their predictions, and what audits of those recommend."""
    X, y, _ = iris()
    X = X + np.random.RandomState(0).normal(scale=0.4, size=X.shape)
    models = {"tree": DecisionTreeClassifier(max_depth=2, random_state=0), "bayes": GaussianNB()}
    models["logistic"] = LogisticRegression(max_iter=1000)
    answers = {name: model.fit(X[::5], y[::5]).predict_proba(X) for name, model in models.items()}
    p = mcsx.Predictions.from_probabilities(answers, y, [0, 1, 2]).with_rows(slices=np.arange(150) % 2)
    plain = mcsx.Predictions.from_probabilities(answers, y, [0, 1, 2])
    matrix = [[0, 1, 1], [1, 0, 1], [9, 9, 0]]
    audits = {
        "blend": mcsx.audit(plain, objective="log_loss", combiners="blend"),
        "thresholds": mcsx.audit(plain, objective={"name": "cost", "matrix": matrix}),
        "cascade": mcsx.audit(plain, costs={"tree": 1, "bayes": 3, "logistic": 20}),
        "slices": mcsx.audit(p, objective="log_loss", combiners="sliced_pool"),
    }
    return models, p, {name: found.recommendation for name, found in audits.items()}


def answers_of(name, saved):
    """Use one of the pickled objects, and return what it answers."""
    X, y, rows = iris()
    if name == "components":
        return {title: component.config() for title, component in saved.items()}
    if name == "predictions":
        held = {key: getattr(saved, key).tolist() for key in ("y", "classes", "weights", "slices")}
        return {**held, "names": list(saved.names), "labels": mcsx.combine(saved, "sum").tolist()}
    if name == "unfitted":
        saved.fit(X[::2], y[::2])
    if name == "frame":
        rows = as_frame(rows)
    if name == "recommendation":
        shares = np.random.RandomState(0).dirichlet([1, 1, 1], size=(len(saved.members), 7))
        rows = dict(zip(saved.members, shares, strict=True))
    options = {"slices": np.arange(len(rows)) % 2} if name == "recommended-slices" else {}
    labels, probabilities = saved.predict(rows, **options), saved.predict_proba(rows, **options)
    return {"labels": labels.tolist(), "probabilities": probabilities.tolist()}


def record_pickles():
    X, y, _ = iris()
    models, p, recommended = recommendations()
    saved = {name: model.fit(X[::2], y[::2]) for name, model in classifiers().items()}
    framed = mcsx.EnsembleClassifier("bagging", "stacking", 3, learner="tree", random_state=0)
    saved["frame"] = framed.fit(as_frame(X[::2]), load_iris().target_names[y[::2]])
    saved["unfitted"] = classifiers()["instances"]
    saved |= {f"recommended-{name}": found.to_classifier(models) for name, found in recommended.items()}
    saved |= {"recommendation": recommended["blend"], "predictions": p, "components": components()}
    lines = []
    for name, value in saved.items():
        write_compressed(PICKLES / f"{name}.pickle.gz", pickle.dumps(value, protocol=5))
        lines.append(f" {json.dumps(name)}: {json.dumps(answers_of(name, value))}")
    (PICKLES / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def toolkit_objects():
    """Return an instance of each class in `mcsx.toolkit`, as a plugin's fitted combiner may hold them."""
    toolkit, y = mcsx.toolkit, np.arange(40) % 2
    p = mcsx.Predictions.from_probabilities(0.2 * y[:, None] + 0.8 * np.random.RandomState(0).rand(40, 3), y)
    pools = [toolkit.LogLinearPool(p), toolkit.AnswerPool(p)]
    return [*pools, pools[0].fit([0, 1]), pools[1].scale, toolkit.Panel.of(p), toolkit.count_pairs(p)]


def record_toolkit():
    write_compressed(PICKLES / "toolkit.pickle.gz", pickle.dumps(toolkit_objects(), protocol=5))


def record_store():
    write_inputs()
    command_line(*SMALL, "ensemble.size=3", "metrics=error", "out=run")
    command_line("audit", "probabilities.csv", "--selectors", "top_k", "--combiners", "vote", "--out", "audit")
    folder, neutral = str(Path.cwd()), "/home/user/study"
    with closing(sqlite3.connect("mlflow.db")) as old, closing(sqlite3.connect("neutral.db")) as new:
        new.executescript("\n".join(old.iterdump()).replace(folder, neutral))
        new.executescript("""
            update tags set value = 'host' where key = 'mcsx.host';
            update tags set value = 'user' where key = 'mlflow.user';
            update runs set user_id = 'user';
            vacuum;""")
    Path("neutral.db").replace("mlflow.db")
    files = [path for path in sorted(Path("mlartifacts").rglob("*.*")) if path.name != "report.html"]
    for path in files:
        path.write_bytes(path.read_bytes().replace(folder.encode(), neutral.encode()))
    with tarfile.open(STORE, "w:xz") as archive:
        for path in [Path("mlflow.db"), *files]:
            archive.add(path, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False))


RECORDINGS = {
    "outputs": ("a5f16c1", record_outputs),
    "curves": ("1ec2505", record_curves),
    "pickles": ("a5f16c1", record_pickles),
    "toolkit": ("a5f16c1", record_toolkit),
    "store": ("a5f16c1", record_store),
}


def record(name):
    """Run this file again, with the release's code ahead of the installed package."""
    release, write = RECORDINGS[name]
    if Path(mcsx.__file__).parent.parent.name == release:
        write()
        return
    with tempfile.TemporaryDirectory() as folder:
        code = Path(folder, release)
        code.mkdir()
        archive = subprocess.check_output(["git", "archive", release], cwd=HERE.parent.parent)
        subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
        environment = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")}
        environment["PYTHONPATH"] = str(code)
        subprocess.run([sys.executable, HERE / "record.py", name], cwd=folder, env=environment, check=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or sys.exit(__doc__):
        record(name)
