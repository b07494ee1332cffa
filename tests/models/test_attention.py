import math

import pytest

from pipeline.errors import SetupError
from pipeline.models.attention import AttentionRanker


@pytest.fixture(scope="module")
def ranker():
    return AttentionRanker("cross-encoder/ms-marco-MiniLM-L6-v2")


@pytest.fixture
def decoder(tmp_path):
    """A folder with a decoder that reads 128 tokens, one a character."""
    import torch
    from tokenizers import Tokenizer, models
    from transformers import GPT2Config, GPT2Model, PreTrainedTokenizerFast

    torch.manual_seed(0)
    vocabulary = {chr(code): code for code in range(128)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges=[], unk_token="?"))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    config = GPT2Config(vocab_size=128, n_positions=128, n_embd=16, n_layer=1, n_head=2)
    GPT2Model(config).save_pretrained(tmp_path)
    return AttentionRanker(str(tmp_path))


def test_the_turn_that_answers_scores_highest_wherever_it_stands(ranker):
    question = "What is my dog called?"
    turns = ["Our dog is named Biscuit.", "The train leaves at noon.", "Invoices go by post."]
    for place in range(3):
        scores = ranker.scores(question, turns[-place:] + turns[:-place])
        assert scores.index(max(scores)) == place


def test_a_turn_without_words_scores_nothing(ranker):
    assert ranker.scores("Where is the parcel?", ["", "...", "The parcel is here."])[:2] == [0, 0]
    assert ranker.scores("?", ["The parcel is here."]) == [0]
    assert ranker.scores("Where is the parcel?", []) == []


def test_every_turn_is_read_when_they_outgrow_a_decoders_window(decoder):
    turns = [f"Crate {n} " + "weighs plenty " * n for n in range(30)]
    scores = decoder.scores("A pasted log line. " * 5000 + "Which crate?", turns)
    assert len(scores) == 30
    assert all(0 < score < math.inf for score in scores)


def test_a_folder_without_a_model_is_one_sentence(tmp_path):
    with pytest.raises(SetupError, match=r"^The attention model [^\n]*$"):
        AttentionRanker(str(tmp_path)).load()
