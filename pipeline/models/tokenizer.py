"""Counts tokens exactly, with a named tokenizer."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import SetupError
from pipeline.text.tokens import TokenCounter, estimate_tokens

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@cache  # A multilingual tokenizer takes hundreds of megabytes.
def token_counter(tokenizer: str) -> TokenCounter:
    """A counter for a Hugging Face name, folder or file. An empty name gives the estimate."""
    if not tokenizer:
        return estimate_tokens
    loaded = _load(tokenizer)
    # Embedding models ship files that stop counting at their input length.
    loaded.no_truncation()
    loaded.no_padding()
    return lambda text: len(loaded.encode(text, add_special_tokens=False))


def _load(name: str) -> "Tokenizer":
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise SetupError(
            f"The tokenizer {name!r} needs a package: install tokenizers, or unset tokenizer."
        ) from error
    path = Path(name).expanduser()
    try:
        if path.exists():
            return Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))
        return Tokenizer.from_pretrained(name)
    except Exception as error:  # The library raises nothing narrower.
        raise SetupError(
            f"The tokenizer {name!r} is not a tokenizer.json file, a folder that holds one, "
            "or a Hugging Face model that can be reached."
        ) from error
