"""What a program may rely on, read through the public interfaces alone, so that any release can be asked.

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
import pluggy

import mcsx
import mcsx.testing

QUICK = ["dataset=iris", "ensemble.size=4", "protocol=resample", "protocol.repeats=2", "cache.enabled=false"]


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
    return sorted(name for name in names if not name.startswith("_"))


def python_api(returned):
    exported = {name: getattr(mcsx, name) for name in mcsx.__all__}
    exported |= {f"testing.{name}": getattr(mcsx.testing, name) for name in mcsx.testing.__all__}
    names, signatures = [], {}
    for title, value in (exported | returned).items():
        names.append(title)
        has_constructor = dataclasses.is_dataclass(value) or title in ("Meaning", "EnsembleClassifier")
        if inspect.isfunction(value) or (has_constructor and title in exported):
            signatures[title] = parameters(value)
        for name in attributes(value) if inspect.isclass(value) else ():
            names.append(f"{title}.{name}")
            member = getattr(value, name, None)
            if inspect.isfunction(member) or inspect.ismethod(member):
                signatures[f"{title}.{name}"] = parameters(member)
    return names, signatures


def returned_types(p):
    stress, estimate = mcsx.stress(p), mcsx.estimate_information(p)
    values = {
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
    return {title: type(value) for title, value in values.items()}


def hooks():
    import gc

    managers = [found for found in gc.get_objects() if isinstance(found, pluggy.PluginManager)]
    relay = [manager for manager in managers if manager.project_name == "mcsx"][-1].hook
    specified = {name: caller.spec for name, caller in vars(relay).items() if caller.spec}
    return [*specified, *(f"{name}({argument})" for name, spec in specified.items() for argument in spec.argnames)]


def flags():
    commands = dict.fromkeys(re.findall(r"^  mcsx ([a-z]+)\b(?![=.])", printed("--help"), re.MULTILINE))
    found = [f"{name} {flag}" for name in commands for flag in re.findall(r"  (--[\w-]+)", printed(name, "--help"))]
    return [*commands, *found]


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
    names = []
    for kind in ("run", "accuracy", "log_loss"):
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
    names, signatures = python_api(returned_types(p))
    with tempfile.TemporaryDirectory() as folder:
        stored = stored_names(p, Path(folder))
    listed = {"names": names, "hooks": hooks(), "flags": flags(), "config": config_keys(), "stored": stored}
    return {**listed, "signatures": signatures}


if __name__ == "__main__":
    found = surface()
    signatures = ",\n".join(f"  {json.dumps(name)}: {json.dumps(p)}" for name, p in found.pop("signatures").items())
    print(f'{json.dumps(found, indent=1, ensure_ascii=False)[:-2]},\n "signatures": {{\n{signatures}\n }}\n}}')
