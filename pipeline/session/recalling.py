"""What recall is given of a session: its question, and the index of the turns that have left."""

from pipeline.recall.index import Index
from pipeline.recall.ranking import Question
from pipeline.session.placement import due
from pipeline.session.state import Session


def index_of(session: Session) -> Index:
    """Of the turns that have left the window."""
    index, left = session.index or Index(), session.head.start - session.head.base
    if len(index) < left:
        index = session.index = index.extended(session.turns, left, session.config.count)
    return index


def question_of(session: Session) -> Question | None:
    """None unless a reply is due, and there is something to recall for it."""
    if not session.policy.recalls or session.head.start == session.head.base or not due(session):
        return None
    # An open loop keeps the recall that it started with.
    if session.head.frozen:
        return None
    ring, topic = session.between(session.head.start), session.turns[-1].topic
    asked = next((turn for turn in reversed(ring) if turn.role == "user" and turn.visible), None)
    resumed = next((t.resumes for t in ring if t.topic == topic and t.resumes is not None), None)
    return Question(asked, resumed) if asked else None
