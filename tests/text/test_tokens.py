import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from pipeline.errors import SetupError
from pipeline.models.tokenizer import token_counter
from pipeline.text.tokens import estimate_tokens

SAMPLES = {
    "english": "Hello, my parcel was due on Tuesday and it still hasn't arrived. Can you check? ",
    "chinese": "您好，我上周买的耳机到现在还没有发货，麻烦帮我查一下物流信息。",
    "json": json.dumps({"order_id": "W2378156", "items": [{"sku": 4202497723, "price": 342.81}]}),
    "code": "def total(items):\n    return sum(item.price * item.count for item in items)\n",
    "ids": "QX-70418 8TTXCT27 3f2b8c1e-9d4a-4e7b-a6c5-0b1d2e3f4a5b 13800138000 ",
    "russian": "Здравствуйте, мой заказ до сих пор не доставлен. ",
    "japanese": "注文した商品がまだ届いていません。",
}


@pytest.fixture
def folder(tmp_path):
    """A word-level tokenizer that truncates, pads and adds a special token."""
    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "[CLS]": 1}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", None, [("[CLS]", 1)])
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=8)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


@pytest.fixture(scope="module")
def minilm():
    return token_counter("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")


@pytest.mark.parametrize("name", ["", "tokenizer.json"])
def test_a_folder_or_file_counts_exactly(folder, name):
    count = token_counter(str(folder / name))
    assert [count("word " * n) for n in (0, 3, 500)] == [0, 3, 500]


@pytest.mark.parametrize("name", ["", "broken.json", "missing/tokenizer.json"])
def test_a_tokenizer_that_cannot_be_loaded_is_named(tmp_path, name):
    (tmp_path / "broken.json").write_text("{")
    with pytest.raises(SetupError, match=tmp_path.name):
        token_counter(str(tmp_path / name))


def test_no_name_gives_the_estimate():
    assert token_counter("") is estimate_tokens


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_errs_high_but_not_wildly(minilm, kind):
    text = SAMPLES[kind] * 100
    assert minilm(text) <= estimate_tokens(text) <= 2.5 * minilm(text)


def test_a_chinese_character_or_an_emoji_is_more_than_one_token():
    assert estimate_tokens("鑫" * 3000) > 3000
    assert estimate_tokens("🙂" * 100) >= 200


def test_half_of_a_surrogate_pair_is_counted():
    assert estimate_tokens("\ud83d") > 0


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.text() | st.text("aAz0 .中"), min_size=1))
def test_joining_costs_at_most_one_token_a_join(pieces):
    assert estimate_tokens("\n".join(pieces)) <= sum(map(estimate_tokens, pieces)) + len(pieces) - 1
