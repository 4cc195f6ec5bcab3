"""`python -m benchmarks.studies [bounds|presets]`: the figures in the docs on bounds and on the presets' questions."""

import subprocess
import sys
import warnings

import mcsx
from benchmarks.harness import real_data

SMALL_TABLES = (
    "breast-w",
    "credit-g",
    "glass",
    "ionosphere",
    "mfeat-mor",
    "sonar",
    "soybean",
    "vehicle",
    "vote",
    "vowel",
)


def bounds() -> None:
    print("| table | test error | out of bag | first order | tandem | tandem, with `tandem_vote` | its test error |")
    print("|---|" + "---:|" * 6)
    for path in sorted(real_data("tables").glob("*.csv*")):
        plain, tuned = mcsx.sweep(
            dataset={"name": "file", "path": path},
            ensemble="random_forest",
            combiner=["vote", "tandem_vote"],
            protocol={"name": "holdout", "test_size": 0.2},
            metrics="vote_bounds",
        )
        values = [plain.metrics[name] for name in ("test/error", "oob/error", "bound/first_order", "bound/tandem")]
        values += [tuned.metrics["bound/tandem"], tuned.metrics["test/error"]]
        print(f"| {plain.data['name']} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)


def presets() -> None:
    paths = ",".join(str(real_data(f"tables/{name}.csv")) for name in SMALL_TABLES)
    for preset in ("kuncheva2003", "dietterich2000"):
        options = [f"experiment={preset}", "dataset=file", f"dataset.path={paths}", "tracking.enabled=false"]
        subprocess.run([sys.executable, "-m", "mcsx", *options], check=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    for name in sys.argv[1:] or ("bounds", "presets"):
        {"bounds": bounds, "presets": presets}[name]()
