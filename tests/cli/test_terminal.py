"""A conversation commands neither a terminal nor a spreadsheet."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from pipeline.cli import main, sql

CONTROLS = "\x1b\x7f\x85\x9b\x9d\u202e\u2066"
TEXT = f"a{CONTROLS}“b”"


def is_harmless(text):
    return set(CONTROLS).isdisjoint(text)


def test_replay_escapes_them_and_loses_nothing():
    record = json.dumps({"session_id": TEXT, "role": "user", "content": "hi"})
    result = CliRunner().invoke(main, ["replay", "-", "--embedding-runtime", "none"], input=record)
    assert is_harmless(result.stdout) and json.loads(result.stdout)["session_id"] == TEXT


@pytest.mark.parametrize("arguments", [["replay", TEXT], ["dead-letters", TEXT], ["tail", TEXT]])
def test_an_error_that_quotes_input(arguments):
    result = CliRunner().invoke(main, arguments)
    assert "“b”" in result.stderr and is_harmless(result.stderr)


def test_clean_on_a_terminal():
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "pipeline", "clean", TEXT], stdout=terminal, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert "“b”" in shown.decode() and is_harmless(shown.decode())


def printed_by_sql(monkeypatch, result, *flags):
    monkeypatch.setattr(sql, "_result", lambda *_: result.encode())
    return CliRunner().invoke(main, ["sql", "SELECT 1", *flags]).stdout


def test_sql_as_json(monkeypatch):
    printed = printed_by_sql(monkeypatch, json.dumps({"t": TEXT}, ensure_ascii=False), "--json")
    assert is_harmless(printed) and json.loads(printed) == {"t": TEXT}


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", '"=A1"', "＝A1"])
def test_piped_sql_holds_no_formula(monkeypatch, cell):
    assert printed_by_sql(monkeypatch, f"{cell}\t{cell}\n") == f"'{cell}\t'{cell}\n"


def test_piped_sql_keeps_numbers_and_text(monkeypatch):
    row = "-1\t-0.5\t-1e-7\t-inf\t\ta=b\t2026-03-04\t\\N\n"
    assert printed_by_sql(monkeypatch, row) == row
