"""Locks that a fork waits for. Held by a thread that the child lacks, they would never be free."""

import os
import threading

_locks: "list[threading.RLock]" = []
_forking = threading.local()


def fork_safe_lock() -> "threading.RLock":
    """Whoever holds one may take only those that were made after it, as a fork does."""
    _locks.append(lock := threading.RLock())
    return lock


def _acquire_all() -> None:
    _forking.held = []
    for lock in _locks:  # an import that it waits for may add more
        lock.acquire()
        _forking.held.append(lock)


def _release_all() -> None:
    for lock in _forking.held:
        lock.release()


os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
