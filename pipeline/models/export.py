"""Converts an embedding model to int8 ONNX, as a process of its own: `MODEL FOLDER`.

If that fails, or does not give the stock model's vectors, the folder holds only the reason.
"""

import logging
import os
import shutil
import signal
import sys
import threading
import traceback
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from pipeline.errors import SetupError
from pipeline.models.hub import sentence_transformer
from pipeline.models.onnx_model import GRAPH, TOKENIZER, OnnxModel
from pipeline.models.quantise import quantise

_LEAST_COSINE = 0.99
# Lengths differ, and two are equal, to catch a trace that fixed a shape.
_PROBES = [
    "",
    "ok",
    "Where is my order?",
    "Where is my refund?",
    "  PLEASE send QX-70418 to 12 Mill Lane,\nand e-mail ada@example.com.  ",
    "好的",
    "我想把送货时间改到周五下午，发票抬头写公司名称。",
    "The parcel came late and the box was wet, so I would like my money back. " * 60,
]


class _IdsToVectors(torch.nn.Module):
    """Every module of the model, pooling included, on rows without padding."""

    def __init__(self, model: SentenceTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        features = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        vectors: torch.Tensor = self.model(features)["sentence_embedding"]
        return vectors


def convert(model: SentenceTransformer, folder: Path) -> None:
    tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    if model.max_seq_length:
        tokenizer.enable_truncation(model.max_seq_length)
    tokenizer.save(str(folder / TOKENIZER), pretty=False)

    with TemporaryDirectory(dir=folder) as scratch:
        torch.onnx.export(
            _IdsToVectors(model).eval(),
            (torch.tensor([tokenizer.encode("An example to trace.").ids] * 3),),
            f"{scratch}/{GRAPH}",
            input_names=["ids"],
            dynamic_axes={"ids": {0: "texts", 1: "tokens"}},
            opset_version=20,
            dynamo=False,
        )
        graph = onnx.load(f"{scratch}/{GRAPH}")
    quantise(graph)
    # Weights in a file of their own are mapped, so only the rows in use take up memory.
    onnx.save(graph, folder / GRAPH, save_as_external_data=True, location="weights")
    # ONNX writes them for their owner alone, but an image may be built by one user for another.
    shutil.copymode(folder / GRAPH, folder / "weights")


def verify(model: SentenceTransformer, folder: Path) -> None:
    if model.prompts.get(model.default_prompt_name or ""):
        raise ValueError("the model puts a prompt before each text")
    stock = model.encode(_PROBES, normalize_embeddings=True)
    converted = OnnxModel(folder).encode(_PROBES)
    worst = ((stock * converted).sum(axis=1) / np.linalg.norm(converted, axis=1)).min()
    if not worst >= _LEAST_COSINE:
        raise ValueError(f"a probe's cosine to the stock vector is {worst:.3f}")


def export(model: SentenceTransformer, folder: Path) -> None:
    try:
        convert(model, folder)
        verify(model, folder)
    except (OSError, MemoryError):
        raise  # These say nothing about the model, so the next start tries again.
    except Exception:
        for file in folder.iterdir():
            file.unlink()
        (folder / "failure.txt").write_text(traceback.format_exc(), encoding="utf-8")


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(name: str, folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    logging.disable()
    try:
        export(sentence_transformer(name, "cpu").float(), folder)
    except SetupError as error:
        print(error)
        sys.exit(os.EX_UNAVAILABLE)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
