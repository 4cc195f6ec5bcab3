"""Remove the decoration that people and language models put around an answer, as in `Yes.` or `**yes**`."""

import re
import unicodedata
from collections.abc import Iterator

# The full-width forms of ASCII, and the half-width forms of katakana. Applying NFKC to all of a text would also merge
# labels that differ, such as x² and x2.
_OTHER_WIDTH = re.compile("[\uff01-\uffee]+")
# In each pattern, the group "inner" is what the decoration surrounds. Symbols that often belong to a class's name, as
# in C++, C#, A* and A', match none of them.
_LAYERS = tuple(
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"(?P<inner>.+)[.,;!。]",
        r"([*_`\"'])(?P<inner>.+)\1",
        r"[“‘„«「](?P<inner>.+)[”’“»」]",
        # Brackets count only around one word, because (0, 1) and [0, 1] are different intervals.
        r"[(\[]{1,2}(?P<inner>\w+)[)\]]{1,2}",
    )
)
# A longer text is not a decorated class name, and removing its layers one by one could take long.
_MAX_LENGTH = 200


def undecorated_forms(text: str) -> Iterator[str]:
    """Yield ever plainer forms of a text, one layer at a time: `*Yes.*` gives `Yes.` and then `Yes`.

    A text with no letter or digit, such as `!!`, has no plainer form.
    """
    is_plain = text.isascii() and text[-1:].isalnum()
    if is_plain or len(text) > _MAX_LENGTH or not any(map(str.isalnum, text)):
        return
    if _OTHER_WIDTH.search(text):
        text = _OTHER_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
        yield text
    while layer := next((match for pattern in _LAYERS if (match := pattern.fullmatch(text))), None):
        text = layer["inner"].strip()
        yield text
