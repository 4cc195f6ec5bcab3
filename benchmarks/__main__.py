"""`python -m benchmarks [NAME ...]` prints the table of docs/performance.md."""

import sys
import warnings

import mcsx
from benchmarks import auditing, classes, commands, fitting, measuring, processes

BENCHMARKS = (
    measuring.pairwise,
    measuring.information,
    measuring.orders,
    measuring.curves,
    fitting.stumps,
    fitting.classifier,
    auditing.audit_speed,
    auditing.audit_growth,
    classes.consensus_classes,
    classes.consensus_command_classes,
    classes.audit_classes,
    classes.reading_classes,
    commands.commands,
    processes.scale,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Choose from: {', '.join(by_name)}.")
    print("| task | baseline | mcsx's result | baseline's result | ratio | target |\n|---|---|---:|---:|---:|---|")
    for name in sys.argv[1:] or by_name:
        for row in by_name[name]():
            print(row, flush=True)
