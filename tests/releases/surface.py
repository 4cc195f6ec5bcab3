"""What a program may rely on, read through the public interfaces alone.

`python tests/releases/surface.py > tests/releases/COMMIT.json` records a release.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import re
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pandas as pd
import pluggy
from sklearn.dummy import DummyClassifier

import mcsx
import mcsx.testing
import mcsx.toolkit

QUICK = ["dataset=iris", "ensemble.size=4", "protocol=resample", "protocol.repeats=2", "cache.enabled=false"]
SPECIAL_METHODS = ("__call__", "__contains__", "__getitem__", "__iter__", "__len__")
COSTS = {"m1": 1, "m2": 2, "m3": 9}


def printed(*arguments):
    (script,) = entry_points(group="console_scripts", name="mcsx")
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        assert script.load()([str(argument) for argument in arguments]) == 0
    return output.getvalue()


def parameters(function):
    """Each with its place if it may be given by position, and its default if it has one."""
    found = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        facts = found[parameter.name] = {"kind": parameter.kind.name}
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            facts["place"] = place
        if parameter.default is not parameter.empty:
            facts["default"] = re.sub(r" at 0x\w+", "", repr(parameter.default))
    return found


def attributes(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("mcsx")]
    names = {name for base in own for name in [*vars(base), *inspect.get_annotations(base)]}
    return sorted(name for name in names if not name.startswith("_") or name in SPECIAL_METHODS)


def has_constructor(value):
    """Tell whether this is a class whose constructor mcsx defines."""
    if not inspect.isclass(value):
        return False
    own = [base for base in value.__mro__ if base.__module__.startswith("mcsx")]
    return dataclasses.is_dataclass(value) or any({"__init__", "__new__"} & set(vars(base)) for base in own)


def python_api(returned):
    exported = {name: getattr(mcsx, name) for name in mcsx.__all__}
    exported |= {f"testing.{name}": getattr(mcsx.testing, name) for name in mcsx.testing.__all__}
    exported |= {f"toolkit.{name}": getattr(mcsx.toolkit, name) for name in mcsx.toolkit.__all__}
    classes = {title: value for title, value in exported.items() if inspect.isclass(value)}
    names, signatures = [], {}
    for title, value in returned.items():
        names += [f"{title} is a {name}" for name, cls in classes.items() if isinstance(value, cls)]
    for title, value in classes.items():
        bases = {name: base for name, base in classes.items() if base is not value}
        bases |= {base.__name__: base for base in (Exception, ValueError, Warning, UserWarning, list, tuple)}
        names += [f"{title} is a {name}" for name, base in bases.items() if issubclass(value, base)]
    for title, value in (exported | {title: type(value) for title, value in returned.items()}).items():
        names.append(title)
        if title in exported and (has_constructor(value) or inspect.isroutine(value)):
            signatures[title] = parameters(value)
        for name in attributes(value) if inspect.isclass(value) else ():
            names.append(f"{title}.{name}")
            member = getattr(value, name, None)
            if inspect.isfunction(member) or inspect.ismethod(member):
                signatures[f"{title}.{name}"] = parameters(member)
    for title, value in returned.items():
        held = [name for name in getattr(value, "__dict__", ()) if not name.startswith("_")]
        names += [f"{title}.{name}" for name in held]
    return list(dict.fromkeys(names)), signatures


def returned_values(p):
    stress, estimate = mcsx.stress(p), mcsx.estimate_information(p)
    priced = mcsx.audit(p, costs=COSTS, folds=2)
    models = dict.fromkeys(p.names, DummyClassifier().fit(p.labels, p.y))
    small = {"dataset": "iris", "protocol": {"repeats": 1}, "metrics": "error"}
    run = mcsx.run(ensemble={"size": 3}, **small)
    results = mcsx.sweep(ensemble={"size": [2, 3]}, combiner=["vote", "sum"], **small)
    return {
        "audit(costs)": priced,
        "audit(costs).pricing": priced.pricing,
        "audit(costs).recommendation": priced.recommendation,
        "compare()": mcsx.compare(results),
        "compare(by)": mcsx.compare(results, by="ensemble.size"),
        "consensus()": mcsx.consensus(partly_labelled(p)),
        "run()": run,
        "run().curves": run.curves["test/error"],
        "sweep()": results,
        "to_classifier()": priced.recommendation.to_classifier(models),
        "audit()": mcsx.audit(p, 2, selectors="top_k", combiners="vote", folds=2),
        "decompose()": mcsx.decompose(p),
        "diversity()": mcsx.diversity(p),
        "error_bounds()": estimate.error_bounds,
        "estimate_information()": estimate,
        "no_panacea()": mcsx.no_panacea(p),
        "pairwise()": mcsx.pairwise(p),
        "stress()": stress,
        "stress().curves": stress.curves["vote"]["dropout"],
    }


def partly_labelled(p):
    """Return the members' labels as a table in which a third of the true labels are missing."""
    table = pd.DataFrame(p.labels, columns=p.names)
    return table.assign(y=pd.Series(p.y, dtype="Int64").mask(table.index % 3 == 0))


def hooks():
    import gc

    managers = [found for found in gc.get_objects() if isinstance(found, pluggy.PluginManager)]
    relay = [manager for manager in managers if manager.project_name == "mcsx"][-1].hook
    specified = {name: caller.spec for name, caller in vars(relay).items() if caller.spec}
    return [*specified, *(f"{name}({argument})" for name, spec in specified.items() for argument in spec.argnames)]


def flags():
    commands = dict.fromkeys(re.findall(r"^  mcsx ([a-z]+)\b(?![=.])", printed("--help"), re.MULTILINE))
    found = [f"{name} {flag}" for name in commands for flag in flags_in(printed(name, "--help"))]
    return [*commands, *found, *flags_in(printed("--help"))]


def flags_in(text):
    """List the flags that a help text defines, in each of their spellings."""
    defined = re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE)
    return list(dict.fromkeys(flag for line in defined for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)))


def config_keys():
    """Every choice and option, with its default."""
    keys, component = [], ""
    for line in printed("plugins", "--markdown", "mcsx").splitlines():
        if heading := re.match(r"#+ (?:`(.+)`)?", line):
            component = heading[1] or ""
            keys.append(component)
        elif row := re.match(r"\| `(.+?)` \| `(.*?)` \|", line):
            keys.append(f"{component} {row[1]}={row[2]}".strip())
    return [key for key in keys if key]


def stored_names(p, folder):
    """The metrics with their units, and the files and their keys."""
    every_metric = "metrics=[default,study,stress,information,bias_variance]"
    printed(*QUICK, every_metric, "tracking.enabled=false", f"out={folder}/run")
    p.to_frame().assign(y=p.y).to_csv(folder / "p.csv", index=False)
    narrow = ("--selectors", "top_k", "--combiners", "vote", "--folds", 2, "--no-tracking")
    for objective in ("accuracy", "log_loss"):
        printed("audit", folder / "p.csv", *narrow, "--objective", objective, "--out", folder / objective)
    pd.Series(COSTS, name="cost").rename_axis("member").to_csv(folder / "costs.csv")
    priced = ("--costs", folder / "costs.csv", "--folds", 2, "--no-tracking")
    printed("audit", folder / "p.csv", *priced, "--out", folder / "costs")
    partly_labelled(p).to_csv(folder / "panel.csv", index=False)
    printed("consensus", folder / "panel.csv", "--no-tracking", "--out", folder / "consensus")
    other_metrics = "metrics=[scores,early_stopping,orders,good_bad,out_of_bag,vote_bounds]"
    printed(*QUICK, "ensemble=bagging", other_metrics, "tracking.enabled=false", f"out={folder}/bagging")
    names = []
    for kind in ("run", "bagging", "accuracy", "log_loss", "costs", "consensus"):
        result = mcsx.Result.load(folder / kind)
        names += [f"{kind}: {name} ({meaning.unit})" for name, meaning in result.meanings.items()]
        for file in result.files:
            text = (folder / kind / file).read_text()
            keys = json.loads(text) if file.endswith(".json") else ()
            columns = text.partition("\n")[0].split(",") if re.fullmatch(r"\w+\.csv", file) else ()
            names += [f"{kind}: {file} {key}".strip() for key in ("", *keys, *columns)]
    return names


def surface():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((60, 3)), y)
    names, signatures = python_api(returned_values(p))
    with tempfile.TemporaryDirectory() as folder:
        stored = stored_names(p, Path(folder))
    listed = {"names": names, "hooks": hooks(), "flags": flags(), "config": config_keys(), "stored": stored}
    return {**listed, "signatures": signatures}


if __name__ == "__main__":
    found = surface()
    signatures = ",\n".join(f"  {json.dumps(name)}: {json.dumps(p)}" for name, p in found.pop("signatures").items())
    print(f'{json.dumps(found, indent=1, ensure_ascii=False)[:-2]},\n "signatures": {{\n{signatures}\n }}\n}}')
