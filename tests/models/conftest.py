import pytest

from pipeline.models.embedder import Embedder
from pipeline.settings import Settings
from tests.support.anthropic_server import AnthropicServer


@pytest.fixture(scope="session")
def embedder():
    return Embedder(Settings().embedding_model, gpu=False)


@pytest.fixture
def api(monkeypatch):
    with AnthropicServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
