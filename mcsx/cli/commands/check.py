"""Test that a plugin package, or one component, behaves as mcsx expects, by running the conformance checks."""

from mcsx.cli import terminal
from mcsx.errors import error_text
from mcsx.testing import Skipped, checks_for


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("check", __doc__, example="mcsx check vote")
    parser.add_argument("plugin", help="an installed package, such as mcsx-example, or a component's name")
    checks = checks_for(parser.parse_args(arguments).plugin)
    failed = skipped = 0
    for check in checks:
        try:
            check()
            terminal.say(f"ok       {check}")
        except Skipped as reason:
            skipped += 1
            terminal.say(f"skipped  {check}: {reason}")
        except Exception as error:
            failed += 1
            message = str(error) if isinstance(error, AssertionError) else error_text(error)
            terminal.say(f"FAILED   {check}: {message}")
    terminal.say(f"\nChecks: {len(checks) - failed - skipped} ok, {failed} failed, {skipped} skipped.")
    return 1 if failed else 0
