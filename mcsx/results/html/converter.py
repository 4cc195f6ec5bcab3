"""The script that calls vl-convert. `drawing.py` runs it in a process of its own, and it imports nothing from mcsx.

It reads a pickled pair from standard input: the name of one of the functions below, and that function's arguments. It
writes the function's pickled result to standard output.
"""

import pickle
import sys
from contextlib import suppress
from typing import Any

import vl_convert


def script() -> str:
    return vl_convert.javascript_bundle()  # type: ignore[call-arg]


def images(specifications: dict[str, Any], formats: list[str]) -> dict[str, bytes]:
    """Draw each named figure in each of the formats, and return the images by file name."""
    makers = {
        "svg": str.encode,
        "pdf": vl_convert.svg_to_pdf,
        "png": lambda svg: vl_convert.svg_to_png(svg, ppi=216),
    }
    files: dict[str, bytes] = {}
    for name, specification in specifications.items():
        svg = vl_convert.vegalite_to_svg(specification, allowed_base_urls=[])
        files |= {f"{name}.{kind}": makers[kind](svg) for kind in formats}  # type: ignore[operator]
    return files


if __name__ == "__main__":
    with suppress(ImportError):
        import resource

        # The caller reports a crash, so a core dump would only litter the user's folder.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[function](*arguments), sys.stdout.buffer)
