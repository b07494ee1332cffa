"""What the demo shows. Every figure and text comes from a context or from ClickHouse."""

import re
from difflib import SequenceMatcher
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text

from pipeline.cli.context_text import transcript
from pipeline.cli.sql import run_query
from pipeline.cli.wording import counted
from pipeline.client import Context
from pipeline.settings import Settings

_WIDEST = 100
_BAR = 18
_EVERY_NTH_ROUND = 4
_ORDER_NUMBER = "QX-70418"
_ASKED_FOR = (_ORDER_NUMBER, "the florist next door")
_QUOTED = re.compile(r'<quoted from="(.*?)">\n(.*)\n</quoted>', re.DOTALL)
_PARTS = {"summary so far": "summary", "earlier values": "pinned", "earlier turns": "recalled"}
_REPORT = """\
SELECT session_id,
       max(history_turns)        AS turns,
       max(history_tokens)       AS whole_history,
       max(tokens)               AS most_sent,
       round(median(latency_ms)) AS median_ms
FROM contexts WHERE session_id LIKE '%-{run}'
GROUP BY session_id ORDER BY session_id"""


class Screen:
    def __init__(self, settings: Settings) -> None:
        self.console = Console(highlight=False)
        self.console.width = min(self.console.width, _WIDEST)
        self._settings = settings

    def opening(self) -> None:
        self.console.print("[bold]Turnstream[/] keeps every conversation's context ready to send.")
        self.console.print(
            "Starting Kafka, Redis, ClickHouse and three workers. "
            "A first run also fetches them and a model, which takes a few minutes.",
            style="dim",
        )

    def ready(self, settings: Settings) -> None:
        self._settings = settings
        self.console.print(f"[green]✓[/] Ready, with Kafka on {settings.bootstrap_servers[0]}.")

    def support_chat(self, last: Context) -> None:
        rounds = self._rows(
            "SELECT any(text), argMin(history_tokens, version), argMin(contexts.tokens, version) "
            "FROM contexts JOIN turns ON turns.session_id = contexts.session_id "
            "AND turns.turn_id = contexts.reply_to "
            f"WHERE contexts.session_id = '{last['session_id']}' "
            "GROUP BY position ORDER BY position"
        )
        self._heading(f"1. A support chat: {len(rounds)} rounds, {last['budget']:,}-token budget")
        self._show(_growth(rounds))
        history = rounds[-1][1]
        self._show(
            f"The whole history is [bold]{history:,}[/] tokens. "
            f"The model is sent [bold green]{last['tokens']:,}[/]:"
        )
        self._show(_parts(last))
        if _ORDER_NUMBER in str(last["request"]):
            verdict = f"[green]✓[/] Order [bold]{_ORDER_NUMBER}[/], said only in turn 1, is still"
        else:
            verdict = f"[red]✗[/] With these settings, order {_ORDER_NUMBER} from turn 1 is not"
        self._show(f"{verdict} in the last context.")

    def voice_call(self, last: Context) -> None:
        turns = self._rows(
            "SELECT role, raw_text, text, length(segment_ids) FROM turns "
            f"WHERE session_id = '{last['session_id']}' ORDER BY position"
        )
        self._heading("2. A Chinese voice call: what was recognised, and what was kept")
        table = _grid()
        for role, raw, text, segments in turns:
            speaker = "caller" if role == "user" else "bot"
            if raw != text:
                table.add_row(speaker, _struck(raw, text))
                speaker = "→"
            kept = Text.assemble((text, "green" if raw != text else ""))
            if segments > 1:
                kept.append(f"  ({segments} segments, one turn)", "dim")
            table.add_row(speaker, kept)
        self._show(table)
        for pin in last["pinned"]:
            self._show(Text.assemble(("✓", "green"), " Pinned: ", (pin["value"], "bold")))

    def report(self, run: str) -> None:
        query = _REPORT.format(run=run)
        names, rows = run_query(self._settings, query)
        self._heading("3. A report from ClickHouse")
        self._show(Syntax(query, "sql", theme="ansi_dark", background_color="default"))
        table = _table(Column(names[0]), *(Column(name, justify="right") for name in names[1:]))
        for session, *figures in rows:
            table.add_row(session, *(f"{figure:,}" for figure in figures))
        self._show(table)

    def closing(self, keeps_data: bool) -> None:
        kept = f" The data is in {self._settings.data_dir}." if keeps_data else ""
        self._heading("Done")
        self._show(Text(f"Everything has stopped.{kept} To try your own conversations:"))
        table = _grid()
        table.add_row("turnstream dev", "runs the pipeline until Ctrl-C; then, beside it:")
        table.add_row("turnstream chat", "talk through it")
        table.add_row("turnstream send FILE", "send it your own chat logs")
        table.columns[0].justify = "left"
        self._show(table)

    def _rows(self, query: str) -> list[list[Any]]:
        return run_query(self._settings, query)[1]

    def _heading(self, title: str) -> None:
        self.console.print()
        self.console.print(Rule(Text(title, "bold"), align="left", style="cyan"))

    def _show(self, content: RenderableType) -> None:
        self.console.print(Padding(content, (1, 0, 0, 2), expand=False))


def _table(*columns: Column, expand: bool = False) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=expand)


def _grid() -> Table:
    label = Column(style="cyan", justify="right", no_wrap=True)
    return Table.grid(label, Column(overflow="fold"), padding=(0, 2))


def _growth(rounds: list[list[Any]]) -> Table:
    table = _table(
        Column("round", justify="right"),
        Column("the customer says", no_wrap=True, ratio=1),
        Column("history", justify="right"),
        Column("sent", justify="right"),
        Column("█ sent  ░ saved", width=_BAR),
        expand=True,
    )
    scale = _BAR / max(max(history, sent) for _, history, sent in rounds)
    for number, (text, history, sent) in enumerate(rounds, 1):
        if number in (1, len(rounds)) or number % _EVERY_NTH_ROUND == 0:
            used = max(round(sent * scale), 1)
            saved = round(history * scale) - used
            bar = Text.assemble(("█" * used, "green"), ("░" * saved, "dim"))
            table.add_row(str(number), _marked(text), f"{history:,}", f"{sent:,}", bar)
    return table


def _parts(context: Context) -> Table:
    table = _grid()
    table.expand, table.columns[1].ratio = True, 1
    for role, text in transcript(context):
        quoted = _QUOTED.fullmatch(text)
        label, lines = (_PARTS.get(quoted[1], role), quoted[2]) if quoted else (role, text)
        shown = lines.splitlines()
        if label == "recalled":
            shown = [line for line in shown if any(words in line for words in _ASKED_FOR)]
            if more := len(context["recalled"]) - len(shown):
                shown.append(f"… and {counted(more, 'other turn')}")
        for line in shown:
            cell = _marked(line)
            # Only the question and what answers it are worth more than a line.
            cell.no_wrap = not (cell.spans or line.endswith("order number?"))
            cell.overflow = "ellipsis"
            table.add_row(label, cell)
            label = ""
    return table


def _marked(words: str) -> Text:
    text = Text(words)
    text.highlight_words(_ASKED_FOR, "bold yellow")
    return text


def _struck(raw: str, kept: str) -> Text:
    text = Text(raw, "dim")
    for change, start, end, _, _ in SequenceMatcher(None, raw, kept).get_opcodes():
        if change != "equal":
            text.stylize("not dim red strike", start, end)
    return text
