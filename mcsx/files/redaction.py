"""Keep passwords in URIs out of everything that mcsx stores or prints."""

import re
from typing import Any


def redacted(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1:***@", text)


def redacted_config(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: redacted_config(item) for key, item in value.items()}
    return redacted(value) if isinstance(value, str) else value
