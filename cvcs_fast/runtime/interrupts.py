"""SIGINT, SIGTERM and SIGHUP, put off until a step is whole."""

import signal
import threading
from types import FrameType
from typing import Any

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Interrupted(KeyboardInterrupt):
    """A job was told to stop, and has saved its work."""


class Interrupts:
    """Notes a signal instead of stopping. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.received = False
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            # Under nohup, SIGHUP is ignored and must stay so.
            heeded = (
                n for n in _SIGNALS if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN
            )
            self._handlers = {number: signal.signal(number, self._note) for number in heeded}
        self._presses = 0
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.received = True
        self._presses += number == signal.SIGINT
        if self._presses > 1:
            raise KeyboardInterrupt
