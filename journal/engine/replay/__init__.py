"""One run of a handler: its history, its calls in flight, and their order."""
