"""The time and threads that a call may use, and how it hears of Ctrl-C."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from leastloss import _limits

DEFAULT_SEARCH_SECONDS = 10.0
_GRACE_SECONDS = 0.25
StopReason = Literal["proof", "finished", "time_limit", "interrupt"]


@dataclass
class _Session:
    """What all the parts of one call share."""

    started: float = field(default_factory=time.monotonic)
    interrupted: bool = False
    shown_at: float = 0.0


@dataclass(frozen=True)
class Budget:
    deadline: float
    threads: int
    seed: int = 0
    quiet: bool = False
    sharers: int = 1  # How many fits hold a share of the memory at once.
    by_default: bool = False  # Whether the deadline is ours, and not the user's.
    unlimited: bool = False  # Whether the user asked for no deadline at all.
    session: _Session = field(default_factory=_Session)

    @classmethod
    def start(cls, time_limit: float | None, threads: int | None, seed: int = 0) -> "Budget":
        seconds = math.inf
        if time_limit is not None and time_limit != math.inf:
            seconds = _limits.amount("time_limit", time_limit)
        if threads is None:
            threads = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return cls(
            time.monotonic() + seconds,
            _limits.whole("threads", 1 if threads is None else threads, 1, _limits.MAX_THREADS),
            _limits.whole("seed", seed, 0, 2**63),
            unlimited=time_limit == math.inf,
        )

    def or_default(self) -> "Budget":
        if self.deadline < math.inf or self.unlimited:
            return self
        return replace(self, deadline=self.session.started + DEFAULT_SEARCH_SECONDS, by_default=True)

    def with_grace(self) -> "Budget":
        """For the first, quick answer, without which there would be nothing to return."""
        return replace(self, deadline=math.inf if self.by_default else self.deadline + _GRACE_SECONDS)

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self.deadline - time.monotonic())

    @property
    def interrupted(self) -> bool:
        return self.session.interrupted

    @property
    def spent(self) -> bool:
        return self.seconds_left == 0

    @property
    def stop_reason(self) -> StopReason:
        return "interrupt" if self.interrupted else "time_limit"

    def share(self, fraction: float, *, threads: int | None = None) -> "Budget":
        """A part of what is left, for one of several fits."""
        deadline = min(self.deadline, time.monotonic() + fraction * self.seconds_left)
        return replace(self, deadline=deadline, threads=threads or self.threads, quiet=True)

    def poll(self, status: Callable[[], str] | None = None) -> bool:
        """Show progress on a terminal, and say whether Ctrl-C was pressed."""
        now = time.monotonic()
        session = self.session
        due = now > max(session.started + 0.5, session.shown_at + 0.2)
        if due and status and not self.quiet and sys.stderr and sys.stderr.isatty():
            session.shown_at = now
            line = f"{now - session.started:.0f} s: {status()} (Ctrl-C keeps the best)"
            print(f"\r{line[:79]:79}", end="", file=sys.stderr, flush=True)
        return self.interrupted

    @contextmanager
    def running(self) -> Iterator[None]:
        """Inside, the first Ctrl-C ends searches gently, and a second one raises at once."""

        def on_interrupt(*_: object) -> None:
            if self.session.interrupted:
                raise KeyboardInterrupt
            self.session.interrupted = True

        ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if ours:
            signal.signal(signal.SIGINT, on_interrupt)
        try:
            yield
        except KeyboardInterrupt:
            self.session.interrupted = True  # Other threads must stop too.
            raise
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if self.session.shown_at:
                self.session.shown_at = 0.0
                print(f"\r{'':79}\r", end="", file=sys.stderr, flush=True)
