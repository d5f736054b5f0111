"""The former name of `directory_watch`."""

import sys

from journal.system import directory_watch
from journal.system.directory_watch import *  # noqa: F403

sys.modules[__name__] = directory_watch
