"""What people use instead, each as the text that it would show the model for each question."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from devtools.datasets import Record
from pipeline.models.embedder import Embedder
from pipeline.session.background import EMBEDDED_CHARACTERS


@dataclass
class Peers:
    """All count with one tokenizer and embed with one model, and none is charged for labels."""

    count: Callable[[str], int]
    embedder: Embedder

    def __post_init__(self) -> None:
        self.count = cache(self.count)

    def full_history(self, turns: list[Record], questions: list[str], _: int) -> Iterator[str]:
        history = "\n".join(turn["content"] for turn in turns)
        return (history for _ in questions)

    def vector_top_k(self, turns: list[Record], questions: list[str], budget: int) -> Iterator[str]:
        """The whole budget goes to the turns closest to the question."""
        texts = [turn["content"] for turn in turns]
        vectors = self.embedder.embed([_with_speaker(turn)[:EMBEDDED_CHARACTERS] for turn in turns])
        for question, vector in zip(questions, self.embedder.embed(questions), strict=True):
            left, chosen = budget - self.count(question), []
            for number in np.argsort(-vectors @ vector):
                if (tokens := self.count(texts[number])) <= left:
                    left -= tokens
                    chosen.append(texts[number])
            yield "\n".join(chosen)

    def langchain(self, turns: list[Record], questions: list[str], budget: int) -> Iterator[str]:
        from langchain_core.messages import HumanMessage, convert_to_messages, trim_messages

        history = convert_to_messages([(turn["role"], turn["content"]) for turn in turns])
        for question in questions:
            kept = trim_messages(
                [*history, HumanMessage(question)],
                max_tokens=budget,
                token_counter=lambda messages: sum(self.count(m.content) for m in messages),
                strategy="last",
                start_on="human",
            )
            yield "\n".join(message.content for message in kept)

    def llamaindex(self, turns: list[Record], questions: list[str], budget: int) -> Iterator[str]:
        """Set up for recall: a short history, small batches, and as many of them as fit."""
        from llama_index.core.llms import ChatMessage
        from llama_index.core.memory import Memory, VectorMemoryBlock
        from llama_index.core.storage.chat_store.base_db import MessageStatus

        block = VectorMemoryBlock(
            vector_store=_text_store(),
            embed_model=_embedding(self.embedder),
        )
        memory = Memory.from_defaults(
            token_limit=budget,
            chat_history_token_ratio=0.2,
            token_flush_size=100,
            memory_blocks=[block],
            tokenizer_fn=lambda text: range(self.count(text)),
        )
        with asyncio.Runner() as runner:
            for turn in turns:
                runner.run(memory.aput(ChatMessage(role=turn["role"], content=_with_speaker(turn))))
            active = runner.run(memory.aget_all(MessageStatus.ACTIVE))
            recent = [message.content for message in active]
            token_budget = budget - sum(map(self.count, recent))
            block.similarity_top_k = budget // 50
            for question in questions:
                fitting = _fitting(self.count, token_budget - self.count(question))
                block.node_postprocessors = [fitting]
                asked = [ChatMessage(role="user", content=question)]
                found = runner.run(block.aget(asked, session_id=memory.session_id))
                yield "\n".join([found, *recent])


def _with_speaker(turn: Record) -> str:
    """Questions name people, so vectors find more with the name."""
    return f"{turn['speaker']}: {turn['content']}" if "speaker" in turn else turn["content"]


def _embedding(embedder: Embedder) -> Any:
    from llama_index.core.embeddings import BaseEmbedding

    class Embedding(BaseEmbedding):
        def _get_text_embedding(self, text: str) -> list[float]:
            return embedder.embed([text])[0].tolist()

        _get_query_embedding = _get_text_embedding

        async def _aget_query_embedding(self, query: str) -> list[float]:
            return self._get_text_embedding(query)

    return Embedding()


def _text_store() -> Any:
    """The block needs a store that keeps text, and `llama-index-core` has none."""
    from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQueryResult

    nodes, vectors = [], []

    class Store(BasePydanticVectorStore):
        stores_text: bool = True

        @property
        def client(self) -> None:
            return None

        def add(self, added: list[Any], **_: Any) -> list[str]:
            nodes.extend(added)
            vectors.extend(np.array(node.embedding) for node in added)
            return [node.node_id for node in added]

        def delete(self, ref_doc_id: str, **_: Any) -> None:
            raise NotImplementedError("the benchmark never deletes")

        def query(self, query: Any, **_: Any) -> Any:
            cosines = np.array(vectors) @ np.array(query.query_embedding)
            best = np.argsort(-cosines)[: query.similarity_top_k]
            return VectorStoreQueryResult([nodes[n] for n in best], cosines[best].tolist())

    return Store()


def _fitting(count: Callable[[str], int], token_budget: int) -> Any:
    """`Memory` keeps a block whole or drops it whole, so the block has to stop in time itself."""
    from llama_index.core.postprocessor.types import BaseNodePostprocessor

    class Fitting(BaseNodePostprocessor):
        def _postprocess_nodes(self, nodes: list[Any], query_bundle: Any = None) -> list[Any]:
            left, kept = token_budget, []
            for node in nodes:
                if (tokens := count(node.get_content())) <= left:
                    left -= tokens
                    kept.append(node)
            return kept

    return Fitting()
