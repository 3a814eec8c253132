"""The Dask cluster that the user has connected to, if any. Dask is imported only if they have."""

import logging
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from leastloss import _limits
from leastloss._errors import InputError, LeastLossError, missing_extra, quoted
from leastloss._version import __version__

T = TypeVar("T")
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30
_versions_agree: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


class Held(Generic[T]):
    """Something that each worker builds once, from a recipe that is cheaper to send."""

    def __init__(self, recipe: bytes) -> None:
        self._recipe, self._built, self._lock = recipe, list[T](), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Held, (self._recipe,)

    def get(self) -> T:
        with self._lock:
            if not self._built:
                self._built.append(pickle.loads(self._recipe)())
            return self._built[0]


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client
        self._lock, self._busy = threading.Lock(), Counter[str]()
        self._threads: dict[str, int] = client.nthreads()
        self._listed_at = time.monotonic()

    @property
    def slots(self) -> int:
        return min(max(sum(self._threads.values()), 1), _limits.MAX_THREADS)

    def hold(self, build: Callable[[], Any]) -> Any:
        """A future `Held`. The scheduler keeps the recipe, so that any worker may be lost."""
        import cloudpickle

        with warnings.catch_warnings(), failures_named(self.client):
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(Held, cloudpickle.dumps(build), pure=False)

    def run(self, give_up: Callable[[], bool], work: Callable[..., T], *arguments: Any) -> T | None:
        """Waits for `work` on the least busy worker. None after giving up."""
        with failures_named(self.client), self._least_busy() as workers:
            future = self.client.submit(
                work, *arguments, pure=False, workers=workers, allow_other_workers=bool(workers)
            )
            done = threading.Event()
            future.add_done_callback(lambda _: done.set())
            try:
                while not done.wait(0.05):
                    if give_up():
                        return None
                result: T = future.result()
                return result
            finally:
                future.release()

    @contextmanager
    def _least_busy(self) -> Iterator[list[str] | None]:
        """Dask would queue every task behind the first worker that has the table."""
        with self._lock:
            if time.monotonic() > self._listed_at + 2:
                self._threads, self._listed_at = self.client.nthreads(), time.monotonic()
            chosen = sorted(self._threads, key=lambda one: self._busy[one] / self._threads[one])[:1]
            self._busy.update(chosen)
        try:
            yield chosen or None
        finally:
            with self._lock:
                self._busy.subtract(chosen)


def current_client() -> Any:
    """None inside a worker, whose own fits must not wait for the others."""
    distributed = sys.modules.get("distributed")
    if distributed is None or _this_worker() is not None:
        return None
    try:
        client = distributed.default_client()
    except ValueError:
        return None
    return None if client.asynchronous or client.status != "running" else client


def current_cluster() -> Cluster | None:
    """None too for a cluster that was set up for other work, and lacks this version."""
    client = current_client()
    return Cluster(client) if client is not None and _can_work(client) else None


def check_can_work(client: Any) -> None:
    if not _can_work(client):
        raise InputError(
            f"The cluster at {client.scheduler.address} needs workers that all have leastloss "
            f"{__version__} installed."
        )


def _can_work(client: Any) -> bool:
    def version() -> str | None:  # Nested, so that it travels to a worker without the package.
        try:
            return str(__import__("leastloss").__version__)
        except ImportError:
            return None

    if not _versions_agree.get(client):
        with failures_named(client):
            found = client.run(version, on_error="ignore")
        _versions_agree[client] = set(found.values()) == {__version__}
    return _versions_agree[client]


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _this_worker() -> Any:
    try:
        return sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):
        return None


def is_abandoned() -> bool:
    """Inside a task: whether no one waits for it any more. Dask cannot stop a running task."""
    worker = _this_worker()
    task = worker and worker.state.tasks.get(worker.get_current_task())
    return worker is not None and (task is None or task.state == "cancelled")


@contextmanager
def failures_named(client: Any) -> Iterator[None]:
    if client is None:
        yield
        return
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    address = getattr(client.scheduler, "address", "its scheduler")
    try:
        yield
    except KilledWorker as error:
        raise LeastLossError(
            f"Workers of {address} died {error.allowed_failures + 1} times on one task, which "
            "suggests too little memory. Give them more, or use smaller partitions."
        ) from error
    except (CancelledError, CommClosedError) as error:
        raise LeastLossError(f"The connection to the cluster at {address} was lost.") from error


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[None]:
    """For the commands: to a running scheduler, to new workers on loopback, or to neither."""
    if address is None and workers is None:
        yield
        return
    if address is not None and workers is not None:
        raise InputError("Give either --scheduler or --workers, not both.")
    try:
        import distributed
    except ImportError:
        raise missing_extra("A cluster", "dask") from None
    logging.disable(logging.ERROR)  # Dask logs tracebacks for faults that get a message here.
    if workers is not None:
        client = distributed.Client(
            n_workers=_limits.whole("--workers", workers, 1, _limits.MAX_THREADS),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        )
    else:
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach the scheduler {quoted(address)}: {error}.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"The scheduler {quoted(address)} has no workers.") from None
        if workers is not None:  # They share the terminal, but Ctrl-C is for this process.
            client.run(_ignore_interrupts)
        check_can_work(client)
        yield
