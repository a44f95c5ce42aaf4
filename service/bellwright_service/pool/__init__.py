"""Runs tasks on supervised worker processes. docs/operations.md says why no library's pool is used.

`scheduler` decides without any I/O, `supervisor` owns the processes, and `pool` connects both to the event loop.
`worker` is the code of the child processes, which exchange `messages` with the pool over a `channel`.
"""
