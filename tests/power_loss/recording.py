"""A story's real system calls, and its recovery from each state that a power cut could leave."""

import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

from crashes.story import WORLD
from power_loss import disk, trace
from power_loss.stories import STORIES

from journal.testing import FakeClock


class Breach(AssertionError):
    """A state from which recovery did not keep the story's promises."""


class Recording:
    def __init__(self, name, scratch, sabotage=()):
        self._story, self._trial = STORIES[name].story, scratch / "trial"
        root, log = scratch.resolve() / "disk", scratch / "strace.log"
        root.mkdir()
        program = [sys.executable, "-m", "power_loss.program", name, root, *sabotage]
        paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        subprocess.run([*trace.STRACE, "-o", log, *program], env=environment, check=True)
        self.events = list(filter(_matters, trace.events_under(root, log.read_text())))
        self.recovered = set()
        """The distinct states that were recovered with no breach."""
        self._assert_the_model_ends_like(root)

    def _assert_the_model_ends_like(self, root):
        """A call that the model missed or misread would make every state meaningless."""
        *_, (_, model, _) = self._replay(self.events)
        modelled = {path: state and state[0] for path, state in model.now().items() if path}
        real = {
            str(path.relative_to(root)): path.read_bytes() if path.is_file() else None
            for path in root.rglob("*")
            if _matters(trace.Event("create", str(path))) and path.name != WORLD
        }
        assert modelled == real

    def position_of(self, note):
        marker = f'["{note}"]\n'.encode()
        [position] = [n for n, event in enumerate(self.events) if marker in event.details]
        return position

    @property
    def flushes(self):
        """The positions of the flushes that the story's own calls made."""
        positions = range(self.position_of("began"), self.position_of("ended"))
        return [position for position in positions if self.events[position].call == "flush"]

    def cut_power_everywhere(self, without=None):
        """Raise `Breach`, or return. `without` is the position of a flush to leave out."""
        start = self.position_of("began") if without is None else without
        events = list(self.events)
        if without is not None:
            events[without] = events[without]._replace(call="skipped flush")
        for position, model, world in self._replay(events):
            # Just before a flush, the most is unflushed and the most has been promised.
            following = events[position + 1] if position + 1 < len(events) else None
            if position >= start and (following is None or following.call == "flush"):
                for fate, image in model.after_power_cuts(random.Random(position)):
                    where = (
                        f"power cut before call {position + 1} ({following or 'the end'}): {fate}"
                    )
                    self._recover(image | {WORLD: (world, 0o644)}, where)

    @staticmethod
    def _replay(events):
        model, world = disk.Disk(), b""
        for position, event in enumerate(events):
            if event.path != WORLD:
                model.apply(event)
            elif event.call == "write":
                world += event.details[1]
                if event.details[1] == b'["prepared"]\n':
                    model.flush_everything()
            yield position, model, world

    def _recover(self, image, where):
        if (state := hash(frozenset(image.items()))) in self.recovered:
            return
        shutil.rmtree(self._trial, ignore_errors=True)
        disk.build(image, self._trial)
        try:
            with FakeClock() as clock:
                clock.advance(86_400)  # The power stays off for longer than any backoff.
                self._story(self._trial).recover()
                self._story(self._trial).check()
        except Exception as error:
            raise Breach(f"{where}\n{error!r}\nThe state is in {self._trial}") from error
        self.recovered.add(state)


def _matters(event):
    """Every power cut here loses SQLite's -shm file and the owners' locks: none is ever flushed."""
    return not re.search(r"\.db-(shm|owners)", event.path)
