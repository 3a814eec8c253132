"""Results that several fits on the same rows share."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from leastloss._data.dataset import Source

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """One kind of result, declared by the module that computes it.

    The entries live with the rows, and are freed with them.
    """

    def on(self, data: Source) -> dict[K, V]:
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


def release(data: Source) -> None:
    """Frees every cache on these rows now. One that refers to them would wait for the collector."""
    vars(data).pop("_caches", None)
