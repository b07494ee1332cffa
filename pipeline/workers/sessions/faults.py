"""Keeps a bug that one input triggers from stopping its session, or the partition."""

import bisect
import logging
from collections.abc import Callable

from pipeline.engine.inputs import InboundRecord
from pipeline.engine.step import Outcome
from pipeline.errors import SetupError, for_log
from pipeline.records.keys import in_words
from pipeline.session.cells import Write
from pipeline.workers.sessions.effects import Effects
from pipeline.workers.sessions.intake import PlacedInput, our_fault

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAULT_S = 60


def step_around_faults(
    session_id: str,
    attempt: Callable[[list[PlacedInput]], Effects],
    inputs: list[PlacedInput],
    now: float,
) -> Effects:
    """Refuse the inputs that raise, and apply the rest. `attempt` starts from the saved state."""

    def fault_in(some: list[PlacedInput]) -> Exception | None:
        try:
            attempt(some)
        except SetupError:
            raise
        except Exception as error:
            return error
        return None

    inputs, refused = inputs.copy(), []
    while inputs and fault_in(inputs):
        ends = range(1, len(inputs) + 1)
        index = bisect.bisect_left(ends, True, key=lambda end: bool(fault_in(inputs[:end])))
        error = fault_in(inputs[: index + 1]) or RuntimeError()
        logger.error("Session %s failed with %s", in_words(session_id), for_log(error))
        if isinstance(culprit := inputs.pop(index).input, InboundRecord):
            refused.append((culprit, our_fault(error)))
    later = now + _PAUSE_AFTER_FAULT_S
    if fault_in(inputs):
        return Effects(
            None, Outcome(Write(session_id, None, {}, later, adds=True), refused=refused)
        )
    effects = attempt(inputs)
    effects.outcome.refused += refused
    if (write := effects.outcome.write) and (write.wake_at or later) <= now:
        # The fault may be in its timer, which must not fire again at once.
        write.wake_at = later
    return effects
