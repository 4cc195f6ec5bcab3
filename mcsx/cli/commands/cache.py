"""Show or clear the cache of members' predictions, which lets later runs skip fitting the same members again."""

from pathlib import Path

from mcsx.cli import terminal
from mcsx.jobs.run.cache import Cache, default_folder


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("cache", __doc__, example="mcsx cache --clear")
    parser.add_argument("--clear", action="store_true", help="delete everything in the cache")
    parser.add_argument(
        "--dir", type=Path, default=default_folder(), help="the cache's folder, if your runs changed it with cache.dir"
    )
    flags = parser.parse_args(arguments)
    cache = Cache(flags.dir)
    sizes = [size for _, size, _ in cache.entries()]
    contents = f"{len(sizes)} entries, {sum(sizes) / 1e6:.1f} MB, in {flags.dir}"
    if flags.clear:
        cache.shrink(-1)
        terminal.say(f"Removed {contents}")
    else:
        terminal.say(f"The cache has {contents}")
    return 0
