"""Encryption, at the boundary between the engine and the database.

The schema marks the columns that users' data can reach as `Private`. `plans` finds which parameters
and results of a statement those are, and a transaction with a `Keyring` encrypts and decrypts them.
Nothing above a transaction sees a ciphertext. `format/enrolment.py` decides which key a process
writes with, and `operator/encrypting.py` brings stored values under one key.
"""
