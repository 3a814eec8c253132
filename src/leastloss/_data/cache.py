"""Results that several fits on the same rows share."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from leastloss._data.dataset import Dataset, Source

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """A cache of one kind of result, stored on each dataset and freed with it."""

    def on(self, data: Source) -> dict[K, V]:
        """The dict of this cache's entries for `data`."""
        return vars(data).setdefault("_caches", {}).setdefault(self, {})  # type: ignore[no-any-return]

    def get(self, data: Source, key: K, compute: Callable[[], V]) -> V:
        entries = self.on(data)
        if key not in entries:
            entries[key] = compute()
        return entries[key]

    def latest(self, data: Source, key: K, compute: Callable[[], V]) -> V:
        """Like `get`, for results so large that only the last one is kept."""
        if key not in self.on(data):
            self.on(data).clear()
        return self.get(data, key, compute)


_SAMPLES = Cache[tuple[int, int], Dataset]()


def shared_sample(
    data: Source, rows: int, seed: int, features: Sequence[int] | None = None
) -> Dataset:
    """`Source.sample`, kept for the next caller, since it reads nearly all of a table's memory."""
    if not isinstance(data, Dataset) or rows >= len(data):
        return data.sample(rows, seed, features)
    return _SAMPLES.latest(data, (rows, seed), lambda: data.sample(rows, seed))


def release(data: Source) -> None:
    """Frees every cache on `data` now, since reference cycles would delay garbage collection."""
    vars(data).pop("_caches", None)
