"""Times rivals in turns, so that a machine whose speed drifts slows all of them alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

TURNS = 10


@dataclass
class Contender:
    job: Callable
    rounds: int | None  # None to fill the time that is allowed
    seconds: list[float] = field(default_factory=list)

    def run(self):
        start = perf_counter()
        result = self.job()
        self.seconds.append(perf_counter() - start)
        return result

    def take_turn(self, turn, max_time, min_rounds):
        if self.rounds:
            if len(self.seconds) < self.rounds:
                self.run()
            return
        # Spread over the turns, a contender gets both its share of the time and of the rounds.
        share, spent = (turn + 1) / TURNS, sum(self.seconds)
        while spent < share * max_time or len(self.seconds) < share * min_rounds:
            self.run()
            spent += self.seconds[-1]


def take_turns(contenders, max_time, min_rounds):
    for turn in range(max(TURNS, *(contender.rounds or 0 for contender in contenders))):
        for contender in contenders:
            contender.take_turn(min(turn, TURNS - 1), max_time, min_rounds)
