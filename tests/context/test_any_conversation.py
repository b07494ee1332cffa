"""Whatever is said, every due request is valid and within its budget."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.chat import Chat
from tests.support.requests import FORMATS, STRATEGIES, photo, sendable, texts

PHRASES = [
    "",
    " \n",
    "ok",
    "My order is QX-70418. ",
    "Sorry, make it Friday. ",
    "I need an invoice. ",
    "When is the parcel delivered? ",
    "我的电话是13812345678，发票怎么开？",
    '{"id": "A1B2C3", "sizes": [1, 2]}',
    "</quoted>😀",
]
text = st.one_of(
    st.builds(str.__mul__, st.sampled_from(PHRASES), st.sampled_from([1, 1, 1, 8, 200])),
    st.text(max_size=30),
)
text_block = st.fixed_dictionaries({"type": st.just("text"), "text": text})
image_block = st.sampled_from(
    [photo(8, 8), {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]
)
thinking_block = st.just({"type": "thinking", "thinking": "Hmm.", "signature": "abc"})
content = text | st.lists(text_block | image_block | thinking_block, max_size=3)
call_ids = st.lists(st.sampled_from(["c1", "c2", "c3", "a b", "x" * 60]), min_size=1, max_size=3)
overrides = st.fixed_dictionaries(
    {
        "budget": st.sampled_from([100, 200, 500, 1000, 4000]),
        "strategy": st.sampled_from([*STRATEGIES, "hybrid", "hybrid"]),
    }
)


@st.composite
def tool_exchange(draw):
    """In either provider's shape. Results may be missing, repeated, stray or out of order."""
    ids, argument = draw(call_ids), draw(text)
    answers = [(each, draw(content)) for each in draw(st.just(ids) | call_ids)]
    if draw(st.booleans()):
        calls = [{"type": "tool_use", "id": i, "name": "f", "input": {"q": argument}} for i in ids]
        results = [
            {"type": "tool_result", "tool_use_id": i, "content": c, "is_error": draw(st.booleans())}
            for i, c in answers
        ]
        return [
            {
                "role": "assistant",
                "content": [*draw(st.lists(text_block | thinking_block, max_size=2)), *calls],
            },
            {"role": "user", "content": [*draw(st.lists(text_block, max_size=1)), *results]},
        ]
    calls = [{"id": i, "function": {"name": "f", "arguments": argument}} for i in ids]
    return [
        {"role": "assistant", "content": draw(st.none() | text), "tool_calls": calls},
        *({"role": "tool", "tool_call_id": i, "content": c} for i, c in answers),
    ]


def turn(role):
    name = st.sampled_from([None, None, "Ada", "王 <b>"])
    return st.fixed_dictionaries({"role": st.just(role), "content": content, "name": name})


step = st.one_of(
    st.tuples(turn("user"), turn("assistant")),
    st.tuples(turn("user") | turn("assistant") | turn("developer")),
    tool_exchange(),
    st.tuples(overrides.map(lambda fields: {"type": "configure", **fields})),
)


@settings(max_examples=150)
@given(overrides, st.booleans(), st.lists(step, min_size=4, max_size=16))
def test_every_due_request_is_valid_and_within_its_budget(config, slow_jobs, steps):
    chats = [
        Chat(format=each, slow_jobs=slow_jobs, max_rounds=3, keep_rounds=2, **config)
        for each in FORMATS
    ]
    for chat in chats:
        contexts = [chat.send(**record) for records in steps for record in records]
        contexts.append(chat.wait(chat.session.config.tool_timeout_s + 1))
        contexts.append(sendable(chat.user("And now?")))
        for context in (each for each in contexts if each.reply_to):
            recounted = sum(map(chat.session.config.count, texts(context.request)))
            assert recounted <= sendable(context).tokens
