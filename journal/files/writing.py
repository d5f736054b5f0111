"""The former name of `writer`."""

import sys

from journal.files import writer
from journal.files.writer import *  # noqa: F403

sys.modules[__name__] = writer
