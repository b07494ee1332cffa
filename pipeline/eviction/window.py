"""`window`: the first user turn, and the last `max_rounds` rounds."""

from pipeline.eviction.budget import MOST_TURNS, BudgetPolicy, newest_that_fit
from pipeline.eviction.policy import History, round_starts
from pipeline.turns.tokens import total_tokens
from pipeline.turns.turn import Turn


class WindowPolicy(BudgetPolicy):
    def window(self, history: History) -> list[Turn]:
        turns, token_budget = history.showable(history.turns[-MOST_TURNS:]), history.token_budget
        rounds = round_starts(turns)
        if len(rounds) <= history.max_rounds and total_tokens(turns) <= token_budget:
            return turns
        recent = turns[rounds[-history.max_rounds :][0] :] if rounds else turns
        last_round = total_tokens(turns[rounds[-1] :]) if rounds else 0
        opening = next((turn for turn in history.turns if turn.starts_round), None)
        if opening is None or opening.tokens + last_round > token_budget:
            return newest_that_fit(recent, token_budget)
        recent = newest_that_fit(recent, token_budget - opening.tokens)
        return recent if any(turn is opening for turn in recent) else [opening, *recent]
