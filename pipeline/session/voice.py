"""Takes in what a recogniser emits, and decides when the speaker has finished."""

from msgspec.structs import replace

from pipeline.records.inbound import Voice
from pipeline.session.placement import position_of_answer
from pipeline.session.state import Session
from pipeline.session.turn import Segment, Turn
from pipeline.session.utterances import put_together, take_apart
from pipeline.speech.noise import hallucination

_REACH = 200
_INTERIM_REACH = 16
_IDS_KEPT = 16
# Speech that starts before a turn this much older is from a new stream, whose clock restarted.
_LATEST_ARRIVAL_S = 60


def add_speech(session: Session, turn: Turn, voice: Voice) -> None:
    segment = _segment(turn, voice)
    holder, earlier = _find(session, turn, segment)
    if earlier is None:
        if turn.id in session.positions or not (segment.text or segment.final):
            return
    elif session.at(holder).original is not None or not _supersedes(segment, earlier):
        return
    else:
        ids = tuple(dict.fromkeys((earlier.ids[0], *earlier.ids[-_IDS_KEPT:], turn.id)))
        ended = segment.end_of_turn or (earlier.end_of_turn and segment.final)
        segment = replace(
            segment, ids=ids, arrival=earlier.arrival, paused=earlier.paused, end_of_turn=ended
        )
    if segment.dropped and segment.final:
        session.changes.dropped_speech.append(segment.dropped)
    _place(session, replace(turn, segments=(segment,)), holder, earlier)
    if turn.role == "user":
        _time_the_end(session, segment, earlier)


def finish_speech(session: Session) -> None:
    """The speaker has stopped: interims stand as they are, and a reply may be due."""
    head = session.head
    head.speech_until = None
    first = max(head.count - _INTERIM_REACH, head.base)
    for position, turn in enumerate(session.between(first), first):
        if turn.role != "user" or not turn.segments:
            continue
        segments = [
            each if each.settled else replace(each, promoted=True) for each in turn.segments
        ]
        heard = [index for index, each in enumerate(segments) if each.heard]
        if heard and position == head.count - 1 and not segments[-1].end_of_turn:
            segments[heard[-1]] = replace(segments[heard[-1]], paused=True)
        if tuple(segments) != turn.segments:
            session.splice(position, 1, [replace(turn, segments=tuple(segments))])


def split_off_unanswered(session: Session, position: int) -> None:
    """An answer is to the turn as it first asked for one. What joined it later is a new turn."""
    turn = session.at(position)
    if len(turn.segments) < 2 or turn.original is not None:
        return
    pieces = take_apart(session.between(position))
    for index, segment in enumerate(turn.segments[:-1]):
        if segment.paused and any(turn.id in each.ids for each in turn.segments[: index + 1]):
            pieces[index] = replace(turn, segments=(replace(segment, end_of_turn=True),))
            put_together(session, position, pieces)
            return


def _segment(turn: Turn, voice: Voice) -> Segment:
    text, final = str(turn.content).strip(), voice.final is not False
    # Some recognisers write zeros for times that they do not know.
    timed = not (voice.start_ms == voice.end_ms == 0)
    invented = turn.role == "user" and hallucination(text, voice.no_speech_prob, voice.confidence)
    return Segment(
        ids=(turn.id,),
        arrival=turn.arrival,
        sent=turn.sent,
        text=text,
        utterance=None if voice.utterance_id is None else str(voice.utterance_id),
        start_ms=voice.start_ms if timed else None,
        end_ms=voice.end_ms if timed else None,
        final=final,
        end_of_turn=final and bool(voice.end_of_turn),
        dropped=(invented or "") if text else "",
    )


def _find(session: Session, turn: Turn, new: Segment) -> tuple[int, Segment | None]:
    """An earlier report of the same utterance, and the position of the turn that holds it."""
    head = session.head
    for position in reversed(range(max(head.count - _REACH, head.base), head.count)):
        holder = session.at(position)
        if holder.role != turn.role or holder.name != turn.name:
            continue
        for segment in reversed(holder.segments):
            if turn.id in segment.ids:
                return position, segment
            if new.utterance is None:
                # With no id to go by, speech replaces the interim just before it.
                replaces = segment.utterance is None and not segment.final and bool(new.text)
                if replaces and (not segment.promoted or _overlap(segment, new)):
                    return position, segment
            elif segment.utterance == new.utterance and position >= head.floor:
                return position, segment
    return head.count, None


def _overlap(interim: Segment, new: Segment) -> bool:
    if interim.start_ms is not None and new.start_ms is not None:
        return new.start_ms <= (interim.end_ms or interim.start_ms)
    return new.text.casefold().startswith(interim.text.casefold().rstrip(".,。，"))


def _supersedes(new: Segment, old: Segment) -> bool:
    if old.final:
        return new.final and new.ids[0] not in old.ids
    if new.final:
        return True
    if new.ids[0] in old.ids[:-1]:
        return False
    return new.end_ms is None or old.end_ms is None or new.end_ms >= old.end_ms


def _place(session: Session, piece: Turn, holder: int, earlier: Segment | None) -> None:
    head, start = session.head, piece.segments[0].start_ms
    answer = position_of_answer(session, piece)
    if answer is not None:
        goal = answer if earlier is None else holder
    else:
        goal = min(holder, _first_later_turn(session, piece.segments[0]))
    first = max(goal - 1, min(goal, head.floor), head.base)
    pieces = take_apart(session.between(first))
    ahead = len(take_apart(session.between(first, goal)))
    index = ahead if answer is not None else len(pieces)
    if earlier is not None:
        index = next(i for i, old in enumerate(pieces) if old.segments == (earlier,))
        del pieces[index]
    if start is not None and answer is None:
        starts = [(i, _start(other)) for i, other in enumerate(pieces) if i >= ahead]
        later = [i for i, other in starts if i < index and other is not None and other > start]
        sooner = [i for i, other in starts if i >= index and other is not None and other < start]
        index = later[0] if later else sooner[-1] + 1 if sooner else index
    pieces.insert(index, piece)
    put_together(session, first, pieces)


def _start(turn: Turn, which: int = 0) -> float | None:
    starts = [segment.start_ms for segment in turn.segments if segment.start_ms is not None]
    return starts[which] if starts else None


def _first_later_turn(session: Session, segment: Segment) -> int:
    head = session.head
    found = head.count
    if segment.start_ms is None:
        return found
    for position in reversed(range(max(head.count - _REACH, head.floor, head.base), head.count)):
        turn = session.at(position)
        last_start = _start(turn, -1)
        if last_start is None:
            continue
        if last_start <= segment.start_ms:
            break
        if segment.sent - turn.segments[-1].sent > _LATEST_ARRIVAL_S:
            return head.count
        found = position
    return found


def _time_the_end(session: Session, segment: Segment, earlier: Segment | None) -> None:
    last, rules = session.turns[-1], session.rules
    tail = last.segments if last.role == "user" else ()
    heard = [index for index, each in enumerate(tail) if each.heard]
    since_last_words = tail[heard[-1] if heard else 0 :]
    if any(each.end_of_turn for each in since_last_words):
        finish_speech(session)
    elif any(
        not each.settled
        for turn in session.turns[-_INTERIM_REACH:]
        if turn.role == "user"
        for each in turn.segments
    ):
        session.head.speech_until = segment.sent + rules.interim_timeout_ms / 1000
    elif not earlier.settled if earlier else segment.heard:
        goes_on = tail and not since_last_words[0].paused
        session.head.speech_until = segment.sent + rules.pause_ms / 1000 if goes_on else None
