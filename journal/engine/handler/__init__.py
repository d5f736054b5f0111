"""The durable calls that a handler makes through its `Intent`."""
