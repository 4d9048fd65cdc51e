"""Keeps the garbage collector off the libraries' objects. Searching them would take a quarter of a small night."""

import atexit
import gc

_USUAL = gc.get_threshold()
_WHILE_IMPORTING = 400_000  # new objects between two collections


def before_imports() -> None:
    gc.set_threshold(_WHILE_IMPORTING)
    atexit.register(gc.freeze)


def after_imports() -> None:
    """From here on garbage may hold batches of rows, so it is collected as usual."""
    if gc.get_threshold()[0] == _WHILE_IMPORTING:
        gc.freeze()
        gc.set_threshold(*_USUAL)
