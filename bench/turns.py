"""Times rivals in turns, so that a machine whose speed drifts slows all of them alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

TURNS = 10
FEWEST_ROUNDS = 5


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

    def take_turn(self, turn, allowed):
        if self.rounds:
            if len(self.seconds) < self.rounds:
                self.run()
            return
        share, spent = min(1, (turn + 1) / TURNS), sum(self.seconds)
        while spent < share * allowed or len(self.seconds) < share * FEWEST_ROUNDS:
            self.run()
            spent += self.seconds[-1]


def take_turns(contenders, allowed):
    """Fill each contender's `seconds`. One without `rounds` gets about `allowed` seconds in all."""
    for turn in range(max(TURNS, *(contender.rounds or 0 for contender in contenders))):
        for contender in contenders:
            contender.take_turn(turn, allowed)
