"""Loads PyTorch models by name or folder. The libraries take seconds to import: only on use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.errors import SetupError

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer


@contextmanager
def loading(kind: str, model: str) -> Iterator[None]:
    """Show downloads and nothing else, and turn a failure into one sentence."""
    import huggingface_hub.utils
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    huggingface_hub.logging.set_verbosity_error()
    huggingface_hub.utils.enable_progress_bars()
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
