"""Where things go on a timeline's one time axis. `timeline.html` draws them."""

import bisect
import itertools
from collections.abc import Iterator

from journal.admin.reporting.timeline import Bar, IntentLane, ProcessLane

_MOST_FOLDS = 4
_FOLD_PERCENT = 6.0
_SHORTEST_FOLD_S = 2.0
_TICK_PERCENTS = 0, 20, 40, 60, 80
_MILLISECONDS_UP_TO_S = 10


class Chart:
    """The axis is linear, but for a few long gaps, which are folded so that they hide nothing."""

    def __init__(self, intents: list[IntentLane], processes: list[ProcessLane], now: float) -> None:
        self.intents, self.processes, self.now = intents, processes, now
        work = [bar for lane in intents for bar in (*lane.bars, *lane.steps)]
        bars = work + [lane.bar for lane in processes]
        self.styles = {f"bar {bar.style}" for bar in bars}
        """The CSS classes in use, for the legend."""
        self.styles |= {f"mark {style}" for lane in intents for style, _ in lane.marks}
        self.styles |= {"span step" for lane in intents if lane.steps}

        times = {event.at for lane in intents for event in lane.events if event.at is not None}
        times |= {time for bar in bars for time in (bar.start, bar.end)}
        if not times or any(lane.intent.settled_at is None for lane in intents):
            times.add(now)
        ordered = sorted(times)
        self.folds = _folds(ordered, work)
        unfolded_s = ordered[-1] - ordered[0] - sum(end - start for start, end in self.folds)
        self.shows_milliseconds = unfolded_s <= _MILLISECONDS_UP_TO_S
        scale = (100 - len(self.folds) * _FOLD_PERCENT) / (unfolded_s or 1)
        self._times = sorted({ordered[0], *itertools.chain(*self.folds), ordered[-1]})
        widths = (
            _FOLD_PERCENT if span in self.folds else (span[1] - span[0]) * scale
            for span in itertools.pairwise(self._times)
        )
        self._percents = [0.0, *itertools.accumulate(widths)]

    def position(self, start: float, end: float | None = None) -> str:
        """The CSS that puts an element at a time, or across a span."""
        left = _interpolate(start, self._times, self._percents)
        if end is None:
            return f"left:{left:.2f}%"
        return (
            f"left:{left:.2f}%;width:{_interpolate(end, self._times, self._percents) - left:.2f}%"
        )

    def ticks(self) -> Iterator[float]:
        for percent in _TICK_PERCENTS if len(self._times) > 1 else (0,):
            time = _interpolate(percent, self._percents, self._times)
            yield next((end for start, end in self.folds if start < time < end), time)


def _folds(times: list[float], bars: list[Bar]) -> list[tuple[float, float]]:
    """The longest gaps, down to the last that is longer than all that is left to draw."""
    # When a crashed or open attempt really ended is unknown, so its bar may be mostly a gap.
    busy = [bar for bar in bars if bar.style not in ("crash", "running")]
    spans = sorted(itertools.pairwise(times), key=lambda span: span[0] - span[1])
    idle = (
        (start, end)
        for start, end in spans
        if end - start > _SHORTEST_FOLD_S and not any(bar.start <= start < bar.end for bar in busy)
    )
    longest, left, count = list(itertools.islice(idle, _MOST_FOLDS)), times[-1] - times[0], 0
    for number, (start, end) in enumerate(longest, 1):
        left -= end - start
        if end - start > left and number < len(spans):
            count = number
    return sorted(longest[:count])


def _interpolate(value: float, known: list[float], wanted: list[float]) -> float:
    if len(known) == 1:
        return wanted[0]
    at = min(max(bisect.bisect(known, value), 1), len(known) - 1)
    share = (value - known[at - 1]) / (known[at] - known[at - 1])
    return wanted[at - 1] + share * (wanted[at] - wanted[at - 1])
