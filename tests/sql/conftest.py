import pytest

from tests.sql.log import warehouse_in


@pytest.fixture
def warehouse(tmp_path):
    with warehouse_in(tmp_path) as opened:
        yield opened
