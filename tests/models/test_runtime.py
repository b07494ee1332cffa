import json
import subprocess
import sys

import pytest

from pipeline.engine.config import engine_config
from pipeline.engine.replay import Replay
from pipeline.errors import SetupError
from pipeline.models.attention import AttentionRanker
from pipeline.models.embedder import describe_recall, embedder_for
from pipeline.models.tokenizer import token_counter
from pipeline.settings import Settings


@pytest.fixture
def uninstall(monkeypatch):
    return lambda *modules: [monkeypatch.setitem(sys.modules, name, None) for name in modules]


def test_a_process_has_one_embedder_for_a_model_and_runtime():
    assert embedder_for(Settings()) is embedder_for(Settings(budget=500, embedding_runtime="onnx"))
    assert embedder_for(Settings(embedding_runtime="torch")).runtime == "torch"
    assert embedder_for(Settings(embedding_model="another")).name == "another"
    assert embedder_for(Settings(embedding_runtime="none")) is None


def test_auto_takes_what_is_installed(uninstall):
    assert describe_recall(Settings()).endswith("MiniLM-L12-v2 (onnx).")
    uninstall("onnx")
    assert describe_recall(Settings()).endswith("MiniLM-L12-v2 (torch).")
    uninstall("sentence_transformers")
    assert embedder_for(Settings()) is None
    assert "install sentence-transformers" in describe_recall(Settings())


@pytest.mark.parametrize(
    ("name", "off"), [("embedding_runtime", "none"), ("recall_deadline_ms", 0)]
)
def test_recall_by_words_alone_names_its_setting(name, off):
    settings = Settings(**{name: off})
    assert describe_recall(settings) == f"Recall uses words alone, because {name} is {off}."
    assert not engine_config(settings).uses_vectors


def test_what_is_named_but_not_installed_is_an_error(uninstall):
    uninstall("onnxruntime", "transformers", "tokenizers")
    with pytest.raises(SetupError, match="install onnxruntime, or set embedding_runtime to none"):
        embedder_for(Settings(embedding_runtime="onnx"))
    with pytest.raises(SetupError, match="install sentence-transformers"):
        AttentionRanker("any").load()
    with pytest.raises(SetupError, match="install tokenizers"):
        token_counter("any")


def test_choosing_imports_no_large_library():
    script = """
import sys
import pipeline.engine.replay
from pipeline.models.embedder import describe_recall, embedder_for
from pipeline.models.summariser import summariser_for
from pipeline.settings import Settings
describe_recall(Settings())
summariser_for(Settings(), embedder_for(Settings()))
print(sorted({"torch", "onnxruntime", "tokenizers", "anthropic"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


async def test_with_no_embedder_a_session_is_summarised_and_recalled_whole():
    said = ["I keep a tortoise called Brunel.", "Noted."]
    for n in range(30):
        said += [f"What is the lamp on page {n} made of?", f"Steel, {n + 2} kilos of it."]
    async with Replay(Settings(budget=600, embedding_runtime="none")) as replay:
        for i, text in enumerate([*said, "What is my tortoise called?"]):
            turn = {"session_id": "s", "role": ("user", "assistant")[i % 2], "content": text}
            (context,) = await replay.feed(json.dumps(turn).encode())
        async with replay.driver.reading("s") as session:
            assert not session.vectors
    assert context["summary"]
    assert context["degraded"] == []
    assert "Brunel" in json.dumps(context["request"]["messages"][-1])
