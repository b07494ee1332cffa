import pytest

from pipeline.models.embedder import Embedder
from pipeline.models.tokens import token_counter
from pipeline.settings import Settings


@pytest.fixture(scope="session")
def embedder():
    return Embedder(Settings().embedding_model, gpu=False)


@pytest.fixture(scope="session")
def real_count():
    return token_counter(Settings().embedding_model)
