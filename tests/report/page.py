"""A report, parsed."""

import re
from xml.etree import ElementTree

from journal import admin


class Page:
    def __init__(self, journal, **options):
        self.source = admin.report(journal, **options)
        # The body is well-formed XML too, so a stray bracket or quote fails here.
        self.body = ElementTree.fromstring(re.search(r"<body>.*</body>", self.source, re.S)[0])

    def section(self, name):
        return self.body.find(f"main/section[@id='{name}']")

    def rows(self, name):
        return cells(self.section(name))

    @property
    def lanes(self):
        """Each intent's row of the timeline, by its kind and key."""
        return {
            text(lane.find(".//span[@class='name']")).partition(" ")[2].strip(): lane
            for lane in self.body.iter("details")
        }


def text(element):
    return " ".join("".join(element.itertext()).split())


def cells(element):
    return [[text(cell) for cell in row] for row in element.iterfind(".//tbody/tr")]


def drawn(element, shape):
    """The looks of the bars or the marks in a lane, in order."""
    classes = (each.get("class").split() for each in element.iter("i"))
    return [each[-1] for each in classes if each[0] == shape]


def extent(element):
    """Where something is drawn, in percent of the axis."""
    left, width = [*map(float, re.findall(r"-?[\d.]+", element.get("style"))), 0][:2]
    return left, left + width
