"""The turns that each strategy would send, before any is clipped."""

from pipeline.context.fitting import total
from pipeline.session.state import Session
from pipeline.session.turn import Turn

_MOST_TURNS = 5000


def window_of(session: Session) -> list[Turn]:
    match session.strategy:
        case "window":
            return _last_rounds_and_first_turn(session)
        case "budget":
            return _newest_that_fit(session, _shown(session, session.turns[-_MOST_TURNS:]))
        case _:
            return _shown(session, session.between(session.head.start))


def _shown(session: Session, turns: list[Turn]) -> list[Turn]:
    """Results wait for the others of their call, so that the prefix only ever grows."""
    shown = [turn for turn in turns if turn.tokens]
    if waiting := session.head.open_calls:
        return [turn for turn in shown if not any(r.caller in waiting for r in turn.results)]
    return shown


def _last_rounds_and_first_turn(session: Session) -> list[Turn]:
    turns = _shown(session, session.turns[-_MOST_TURNS:])
    rounds = [index for index, turn in enumerate(turns) if turn.starts_round]
    if len(rounds) <= session.rules.max_rounds and total(turns) <= session.room:
        return turns
    opening = next((turn for turn in session.turns if turn.starts_round), None)
    last_round = total(turns[rounds[-1] :]) if rounds else 0
    spare = opening.tokens if opening and opening.tokens + last_round <= session.room else 0
    recent = turns[rounds[-session.rules.max_rounds :][0] :] if rounds else turns
    recent = _newest_that_fit(session, recent, spare)
    if opening and spare and not any(turn is opening for turn in recent):
        return [opening, *recent]
    return recent


def _newest_that_fit(session: Session, turns: list[Turn], spare: int = 0) -> list[Turn]:
    """Never less than the last round, and never some of a call's results without the others."""
    first, tokens = len(turns), spare
    has_round = False
    for index in reversed(range(len(turns))):
        turn = turns[index]
        tokens += turn.tokens
        if has_round and tokens > session.room:
            break
        has_round = has_round or turn.starts_round
        if not (turn.results and index and turns[index - 1].results):
            first = index
    return turns[first:]
