import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.decoding import claimed_tenant, decode
from pipeline.errors import InvalidRecord
from pipeline.records.events import EraseUser
from pipeline.records.keys import SEPARATOR, join_key, split_key, tenant_key

TENANTS = st.text("a:/", max_size=2)
IDS = st.text(f"a:/{SEPARATOR}", min_size=1, max_size=5)


def read(**fields):
    return decode(json.dumps(fields).encode())


@given(TENANTS, IDS, TENANTS.filter(bool))
def test_a_key_names_one_tenant_and_one_id(tenant, name, other):
    key = join_key(tenant, name)
    assert split_key(key) == (tenant, name)
    assert key.startswith(tenant_key(join_key(other, "x"))) == (tenant == other)


def test_without_a_tenant_a_key_is_the_id():
    for tenant in (None, "", " "):
        event = read(type="end", tenant_id=tenant, session_id="shop/s1", user_id=42)
        assert (event.session_id, event.user_id) == ("shop/s1", "42")


def test_a_tenant_may_be_a_number():
    keys = {read(type="end", tenant_id=each, session_id="s").session_id for each in (7, 7.0, "7")}
    assert keys == {join_key("7", "s")}


@pytest.mark.parametrize("tenant", [True, 1.5, ["a"], "a" * 257, f"a{SEPARATOR}b"])
def test_a_tenant_that_is_no_id_is_refused(tenant):
    with pytest.raises(InvalidRecord) as refusal:
        read(type="end", tenant_id=tenant, session_id="s")
    assert refusal.value.field == "tenant_id"


@pytest.mark.parametrize(
    "fields",
    [
        {"tenant_id": "shop"},
        {"tenant_id": "shop", "all": False},
        {"tenant_id": "shop", "all": "false"},
        {"tenant_id": "shop", "all": True, "user_id": ""},
        {"tenant_id": "shop", "all": True, "session_id": ""},
        {"tenant_id": " ", "all": True},
        {"all": True},
    ],
)
def test_no_mistake_widens_an_erasure(fields):
    with pytest.raises(InvalidRecord):
        read(type="erase", **fields)


def test_an_erasure_is_of_the_narrowest_thing_that_it_names():
    whole = {"type": "erase", "tenant_id": "shop", "all": True}
    assert read(**whole) == EraseUser(join_key("shop", ""))
    assert read(**whole, user_id="ann") == EraseUser(join_key("shop", "ann"))


def test_a_broken_record_still_names_its_tenant():
    assert claimed_tenant(b'{"tenant_id": "shop", "content": "cut sh') == "shop"
    assert claimed_tenant(b"[") == claimed_tenant(b'{"tenant_id": []}') == ""
