"""Times rivals in turns, so that a machine whose speed drifts slows all of them alike."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from statistics import fmean
from time import perf_counter
from typing import Any

TURNS = 10
FEWEST_ROUNDS = 5


@dataclass
class Contender:
    job: Callable[[], Any]
    rounds: int | None  # None to fill the time that is allowed
    clock: Callable[[], float] = perf_counter
    seconds: list[float] = field(default_factory=list)  # of each round
    turns: list[float] = field(default_factory=list)  # the mean round of each turn

    def run(self) -> Any:
        start = self.clock()
        result = self.job()
        self.seconds.append(self.clock() - start)
        return result

    def take_turn(self, turn: int, allowed: float) -> None:
        first = len(self.seconds)
        if not self.rounds:
            share, spent = min(1, (turn + 1) / TURNS), sum(self.seconds)
            while spent < share * allowed or len(self.seconds) < share * FEWEST_ROUNDS:
                self.run()
                spent += self.seconds[-1]
        elif first < self.rounds:
            self.run()
        if len(self.seconds) > first:
            self.turns.append(fmean(self.seconds[first:]))


def take_turns(contenders: Collection[Contender], allowed: float) -> None:
    """Fill each contender's times. One without `rounds` gets about `allowed` seconds in all."""
    for turn in range(max(TURNS, *(contender.rounds or 0 for contender in contenders))):
        for contender in contenders:
            contender.take_turn(turn, allowed)
