"""Converts an embedding model to int8 ONNX, as a process of its own: `MODEL FOLDER`.

The folder is left empty when the conversion fails or does not give the stock model's vectors.
"""

import logging
import os
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from pipeline.errors import SetupError
from pipeline.models.hub import sentence_transformer
from pipeline.models.onnx_model import GRAPH, TOKENIZER, OnnxModel

_LEAST_COSINE = 0.99
# Lengths differ, and two are equal, to catch a trace that fixed a shape.
_PROBES = [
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
    tokenizer.enable_truncation(model.max_seq_length)
    tokenizer.save(str(folder / TOKENIZER), pretty=False)

    full_precision = folder / "float.onnx"
    torch.onnx.export(
        _IdsToVectors(model).eval(),
        (torch.tensor([tokenizer.encode(_PROBES[1]).ids] * 2),),
        full_precision,
        input_names=["ids"],
        dynamic_axes={"ids": {0: "texts", 1: "tokens"}},
        dynamo=False,
    )
    # Seven-bit weights: eight overflow the 16-bit sums of a CPU without VNNI.
    quantize_dynamic(full_precision, folder / GRAPH, per_channel=True, reduce_range=True)
    full_precision.unlink()


def agrees(model: SentenceTransformer, folder: Path) -> bool:
    stock = model.encode(_PROBES, normalize_embeddings=True)
    converted = OnnxModel(folder).encode(_PROBES)
    cosines = (stock * converted).sum(axis=1) / np.linalg.norm(converted, axis=1)
    return bool(cosines.min() >= _LEAST_COSINE)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(name: str, folder: Path) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    logging.disable()
    try:
        model = sentence_transformer(name, "cpu").float()
    except SetupError as error:
        print(error)
        sys.exit(os.EX_UNAVAILABLE)
    try:
        convert(model, folder)
        usable = agrees(model, folder)
    except OSError:
        raise  # A full disk says nothing about the model.
    except Exception:
        usable = False
    if not usable:
        for file in folder.iterdir():
            file.unlink()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
