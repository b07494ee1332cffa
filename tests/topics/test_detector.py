from typing import NamedTuple

import pytest

from pipeline.text.terms import terms
from pipeline.topics.detector import changes_topic, resumed_topic


class Said(NamedTuple):
    role: str
    text: str
    terms: list[str]
    topic: int


def user(text):
    return Said("user", text, terms(text), 0)


def talk(*topics):
    """Each topic is a list of texts, the user's and the assistant's in turn."""
    return [
        Said("assistant" if index % 2 else "user", text, terms(text), number)
        for number, texts in enumerate(topics)
        for index, text in enumerate(texts)
    ]


DELIVERY = [
    "My lamp was meant to be delivered on Monday and it is still not here.",
    "The package is at the sorting centre in Reading.",
    "When will it get to me?",
    "The courier expects to deliver it on Thursday.",
]
INVOICE = [
    "I need an invoice for last month.",
    "I have emailed the invoice.",
    "Can it show my business name?",
    "Yes, I have reissued it.",
]
物流 = [
    "我买的台灯物流一直没更新",
    "包裹目前在武汉分拣中心。",
    "那什么时候能到？",
    "预计周四送达。",
]
发票 = ["我想开一张发票", "电子发票已经发到您的邮箱。", "抬头能写公司吗？", "可以，已经重开。"]
GYM = [
    "I'd like to freeze my gym pass for a while.",
    "It can be frozen for up to three months.",
    "Two months, starting in June.",
    "Your pass has been frozen.",
]
挂号 = ["我想挂个皮肤科的号", "周三上午王医生有号。", "就周三上午吧", "已经为您挂好了。"]


@pytest.mark.parametrize(
    ("before", "text"),
    [
        (DELIVERY, "I need an invoice for last month."),
        (DELIVERY, "Can you send me the invoice?"),
        (DELIVERY, "My invoice has the wrong company name on it."),
        (DELIVERY, "Now about invoices: how do I download one?"),
        (DELIVERY, "What about the invoice for this order?"),
        (DELIVERY, "How do I reset my password?"),
        (DELIVERY[:2], "I need an invoice for last month."),
        (DELIVERY[:2], "Can you send me the invoice?"),
        (GYM, "Thanks. I'm also looking for a swimming coach for my son."),
        (GYM, "By the way, my locker key is broken."),
        (物流, "发票怎么开？"),
        (物流, "我想开一张发票"),
        (物流, "这个订单能开发票吗"),
        (物流[:2], "我要开发票，抬头写公司"),
        (挂号, "另外我想查一下上次的体检报告"),
        (挂号, "对了，帮我找一个停车场"),
    ],
)
def test_a_new_matter_is_a_change(before, text):
    assert changes_topic(user(text), talk(before))


@pytest.mark.parametrize(
    ("before", "text"),
    [
        *(
            (DELIVERY, text)
            for text in ("yes", "ok", "Thanks a lot!", "", "👍", "Hello? Still there?")
        ),
        (DELIVERY, "Can it come in the morning?"),
        (DELIVERY, "make it Friday"),
        (DELIVERY, "Why is it taking so long?"),
        (DELIVERY, "I need the delivery to go to my office."),
        (DELIVERY, "Could you give me the tracking number?"),
        (DELIVERY, "My order number is QX-70418"),
        (GYM, "Is there a fee for that?"),
        ([*GYM[:3], "What is the reason?"], "I need an operation on my knee."),
        (["Hi", "Hello!", "hello?", "I'm here."], "I need an invoice for last month."),
        ([], "I need an invoice for last month."),
        *(
            (物流, text)
            for text in ("好的", "嗯", "谢谢你", "你好，还在吗？", "能不能快一点", "改成周五吧")
        ),
        (物流, "快递员的电话是多少？"),
        (物流, "可以放到驿站吗？"),
        (挂号, "需要带身份证吗？"),
        ([*挂号[:3], "请问您哪里不舒服？"], "我手臂上一直起红疹"),
    ],
)
def test_answers_and_follow_ups_are_no_change(before, text):
    assert not changes_topic(user(text), talk(before))


@pytest.mark.parametrize(
    ("earlier", "text", "topic"),
    [
        (talk(DELIVERY, GYM, INVOICE), "Back to the lamp, is Thursday certain?", 0),
        (talk(DELIVERY, GYM, INVOICE), "Has my parcel shipped yet?", 0),
        (talk(DELIVERY, INVOICE), "Back to my delivery: when will it arrive?", 0),
        (talk(DELIVERY, GYM, INVOICE), "I also want to unfreeze my gym pass", 1),
        (talk(DELIVERY, GYM, INVOICE), "I want to find a birthday present for June", None),
        (talk(物流, 挂号, 发票), "我的快递现在到哪了？", 0),
        (talk(物流, 挂号, 发票), "回到刚才皮肤科的事，能换个医生吗", 1),
        (talk(物流, 挂号, 发票), "另外我想修改登录密码", None),
    ],
)
def test_a_return_names_the_earlier_topic(earlier, text, topic):
    assert changes_topic(user(text), earlier)
    assert resumed_topic(user(text), earlier) == topic


def test_the_current_topic_is_never_resumed():
    assert resumed_topic(user("Back to the invoice"), talk(DELIVERY, INVOICE)) is None
    assert resumed_topic(user("Back to the invoice"), []) is None


def test_tool_output_and_huge_turns_do_not_hide_a_change():
    dump = "invoice receipt row " * 50_000
    recent = [*talk(DELIVERY)[:3], Said("tool", dump, terms(dump), 0), talk(DELIVERY)[3]]
    assert changes_topic(user("I need an invoice for last month."), recent)
