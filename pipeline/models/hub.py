"""Loads PyTorch models by name or folder. The libraries take seconds to import: only on use."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.errors import SetupError

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer


@contextmanager
def loading(kind: str, model: str) -> Iterator[None]:
    """Show downloads and nothing else, and turn a failure into one sentence."""
    try:
        import torch  # noqa: F401
        import transformers
        from huggingface_hub.utils.tqdm import enable_progress_bars
    except ImportError as error:
        raise SetupError(
            f"The {kind} model {model!r} needs {error.name}: install sentence-transformers."
        ) from error

    for library in ("huggingface_hub", "sentence_transformers", "transformers"):
        logging.getLogger(library).setLevel(logging.ERROR)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    enable_progress_bars()
    try:
        yield
    except Exception as error:
        raise SetupError(
            f"The {kind} model {model!r} could not be loaded ({type(error).__name__}): "
            "check that it names a model's folder, or a model on Hugging Face within reach."
        ) from error


def sentence_transformer(model: str, device: str | None) -> "SentenceTransformer":
    with loading("embedding", model):
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(model, device=device)
