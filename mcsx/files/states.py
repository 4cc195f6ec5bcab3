"""What a trained combiner has learned, as text: base64 .npy files, which keep every bit and hold no pickle."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcsx.components import Combiner
from mcsx.errors import McsxError


def encoded_state(combiner: Combiner) -> dict[str, str]:
    texts = {}
    for name, value in combiner.get_state().items():
        buffer = io.BytesIO()
        try:
            np.save(buffer, np.asarray(value), allow_pickle=False)
        except ValueError:
            raise McsxError(
                f"The combiner '{combiner.name}' cannot be saved: its attribute '{name}' is not a number, a text or an "
                "array. Its author can implement get_state and set_state."
            ) from None
        texts[name] = base64.b64encode(buffer.getvalue()).decode()
    return texts


def decoded_state(texts: Mapping[str, str]) -> dict[str, Any]:
    state = {}
    for name, text in texts.items():
        content = base64.b64decode(text, validate=True)
        array = np.load(io.BytesIO(content), allow_pickle=False)
        state[name] = array if array.ndim else array.item()
    return state
