import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pipeline.errors import SetupError
from pipeline.models import onnx_cache
from pipeline.models.embedder import Embedder
from pipeline.models.hub import sentence_transformer
from pipeline.models.onnx_model import OnnxModel

TEXTS = [
    "My parcel has not arrived.",
    "我的包裹还没有到。",
    "Which wine goes with fish?",
    "",
    "  👍  ",
    "Booking KL-2291 is for two nights. " * 200,
    "请把发票寄到上海市静安区，收件人王芳，电话13800000000。",
]


@pytest.fixture(scope="module")
def stock(embedder):
    return sentence_transformer(embedder.name, "cpu")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "turnstream" / "models"


@pytest.fixture
def small_model(tmp_path):
    """A folder with a model unlike the default: first-token pooling, then a dense layer."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from transformers import BertConfig, BertModel, BertTokenizer

    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "my", "order", "parcel", "where", "我"]
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
        initializer_range=0.2,
    )
    BertModel(config).save_pretrained(tmp_path / "bert")
    BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    modules = [Transformer(str(tmp_path / "bert")), Pooling(32, "cls"), Dense(32, 16)]
    SentenceTransformer(modules=modules, device="cpu").save(
        str(tmp_path / "model"), create_model_card=False
    )
    return str(tmp_path / "model")


def cosines(model, vectors):
    return (model.encode(TEXTS, normalize_embeddings=True) * vectors).sum(axis=1)


def test_vectors_are_unit_rows_close_to_the_stock_models(embedder, stock):
    vectors = embedder.embed(TEXTS)
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert cosines(stock, vectors).min() >= 0.99
    assert vectors[0] @ vectors[1] > 0.7 > vectors[0] @ vectors[2]


def test_no_texts_give_no_rows(embedder):
    assert embedder.embed([]).shape == (0, 384)


def test_a_vector_depends_on_neither_its_batch_nor_other_threads(embedder):
    uncached = Embedder(embedder.name, cache_size=0)
    texts = [f"Order {n} is {'very ' * (n % 5)}late." for n in range(80)]
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda text: uncached.embed([text]), texts)))
    assert (uncached.embed(texts) * alone).sum(axis=1).min() > 0.9999


def test_recent_texts_are_not_computed_again(embedder, monkeypatch):
    computed, encode = [], OnnxModel.encode
    monkeypatch.setattr(
        OnnxModel, "encode", lambda self, texts: computed.extend(texts) or encode(self, texts)
    )
    small = Embedder(embedder.name, cache_size=2)
    first = small.embed(["a", "b", "a"])
    expected = first[0].copy()
    first[:] = 0
    assert np.array_equal(small.embed(["a", "c"])[0], expected)
    small.embed(["a", "b"])
    assert computed == ["a", "b", "c", "b"]


def test_a_later_start_is_quiet_and_needs_no_large_library_or_network(embedder):
    embedder.load()
    script = f"""
import sys
import pipeline.models.attention, pipeline.models.summariser
from pipeline.models.embedder import Embedder
Embedder({embedder.name!r}).embed(["hello"])
print(sorted({{"torch", "transformers", "anthropic", "huggingface_hub"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_a_folder_is_converted_once_however_many_start_together(small_model, cache, monkeypatch):
    exports, export = [], onnx_cache._export
    monkeypatch.setattr(onnx_cache, "_export", lambda *args: exports.append(export(*args)))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: Embedder(small_model).embed(TEXTS), range(3)))
    assert len(exports) == 1
    assert cosines(sentence_transformer(small_model, "cpu"), results[-1]).min() >= 0.99

    (graph,) = cache.glob("*/model.onnx")
    graph.write_bytes(b"not a graph")
    with pytest.raises(SetupError, match="damaged: delete"):
        Embedder(small_model).load()


def test_a_changed_folder_gets_a_new_conversion(small_model):
    before = onnx_cache._fingerprint(small_model)
    os.utime(f"{small_model}/model.safetensors", (1, 1))
    assert onnx_cache._fingerprint(small_model) != before


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_converts_badly_is_refused_and_runs_in_torch(small_model, cache, monkeypatch):
    from pipeline.models import export

    def export_with_wrong_vectors(name, folder):
        folder.mkdir()
        model = sentence_transformer(name, "cpu")
        encode = OnnxModel.encode
        monkeypatch.setattr(OnnxModel, "encode", lambda self, texts: encode(self, texts[::-1]))
        export.export(model, folder)

    monkeypatch.setattr(onnx_cache, "_export", export_with_wrong_vectors)
    with pytest.raises(SetupError, match=r"faithfully.*set embedding_runtime to torch"):
        Embedder(small_model).load()
    vectors = Embedder(small_model, "torch").embed(TEXTS)
    assert cosines(sentence_transformer(small_model, "cpu"), vectors).min() > 0.9999
    (reason,) = cache.glob("*/*")
    assert "cosine" in reason.read_text()


def test_a_cache_that_cannot_be_written_is_reported(small_model, cache):
    cache.parent.parent.write_text("a file where the folder should be")
    with pytest.raises(SetupError, match=r"Not a directory.*set embedding_runtime to torch"):
        Embedder(small_model).load()


def test_a_missing_model_is_one_sentence_and_leaves_nothing(cache, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(SetupError, match=r"^The embedding model 'nobody/nothing' could not[^\n]*$"):
        Embedder("nobody/nothing").load()
    assert not [path for path in cache.iterdir() if path.is_dir()]
    assert capfd.readouterr() == ("", "")
