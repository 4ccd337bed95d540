"""A progress bar on standard error."""

import sys
import time

_WIDTH = 30
_REDRAW_SECONDS, _LOGGED_LINES = 0.1, 4


class Progress:
    """On a terminal it is redrawn in place. In a log it takes a few lines."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total = title, total
        self._start = self._drawn_at = time.monotonic()
        self._done = 0
        self._is_open = False

    def show(self, done: int) -> None:
        now, is_terminal = time.monotonic(), sys.stderr.isatty()
        if is_terminal:
            is_due = now - self._drawn_at >= _REDRAW_SECONDS or not self._is_open
        else:
            is_due = _LOGGED_LINES * abs(done - self._done) >= self._total
        if not is_due and done < self._total:
            return
        self._done, self._drawn_at = done, now
        bar = "#" * (_WIDTH * done // self._total)
        left = (now - self._start) * (self._total - done) / max(done, 1)
        line = f"{self._title} [{bar:<{_WIDTH}}] {done}/{self._total}, {left:.0f} s left"
        print(
            f"\r{line}\x1b[K" if is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True
        )
        self._is_open = is_terminal

    def close(self) -> None:
        if self._is_open:
            print(file=sys.stderr)
            self._is_open = False
