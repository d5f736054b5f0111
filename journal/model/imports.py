"""Modules that most programs never need are imported on first use, under `late_import`.

A fork waits for that lock. A child forked in the middle of another thread's import would wait for
ever for the thread to finish it.
"""

import threading

late_import = threading.RLock()
