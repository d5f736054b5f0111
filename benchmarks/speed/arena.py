"""Runs contenders in turns, each in its own process, so that all meet the same disk and noise."""

import contextlib
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

Contender = Callable[..., contextlib.AbstractContextManager[Callable[[], Any]]]
"""Given a directory, sets up and yields a function that does one turn and returns its measure."""
Entry = tuple[Any, ...]
"""A contender, then its other arguments."""

spawn = multiprocessing.get_context("spawn")


@dataclass
class Sample:
    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def quartiles(self) -> list[float]:
        if len(self.values) == 1:
            return self.values * 3
        return statistics.quantiles(self.values, n=4, method="inclusive")

    def __truediv__(self, other: "Sample") -> "Sample":
        """Ratios of turns taken side by side."""
        return Sample([a / b for a, b in zip(self.values, other.values, strict=True)])

    def __sub__(self, other: "Sample") -> "Sample":
        return Sample([a - b for a, b in zip(self.values, other.values, strict=True)])


def seconds_each(count: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / count


def one_by_one(count: int, operation: Callable[[int], object]) -> Callable[[], float]:
    def turn() -> None:
        for number in range(count):
            operation(number)

    return lambda: seconds_each(count, turn)


def in_process(function: Callable[..., object], *arguments: Any) -> None:
    process = spawn.Process(target=function, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0, f"{function.__name__} ended with {process.exitcode}"


@contextlib.contextmanager
def beside(function: Callable[..., object], *arguments: Any) -> Iterator[None]:
    """Runs a function in a process of its own, which is killed when the block ends."""
    process = spawn.Process(target=function, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def take_turns(
    directory: Path, entries: dict[str, Entry], rounds: int, warm_up: bool = True
) -> dict[str, list[Any]]:
    """Each contender's measures, one for each round. The order of turns rotates."""
    with contextlib.ExitStack() as stack:
        pipes = {}
        for name, entry in entries.items():
            own = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=directory)))
            pipes[name], theirs = spawn.Pipe()
            process = spawn.Process(target=_serve, args=(theirs, own, *entry))
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(pipes[name].close)
            pipes[name].recv()
        measures: dict[str, list[Any]] = {name: [] for name in entries}
        names = list(entries)
        for number in range(rounds + warm_up):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                pipes[name].send(None)
                measures[name].append(pipes[name].recv())
        return {name: values[-rounds:] for name, values in measures.items()}


def race(
    directory: Path, entries: dict[str, Entry], rounds: int, warm_up: bool = True
) -> dict[str, Sample]:
    measures = take_turns(directory, entries, rounds, warm_up)
    return {name: Sample(values) for name, values in measures.items()}


def _serve(pipe: Connection, directory: Path, contender: Contender, *arguments: Any) -> None:
    with contender(directory, *arguments) as turn, contextlib.suppress(EOFError):
        pipe.send(None)
        while True:
            pipe.recv()
            pipe.send(turn())
