"""Small models that people can read, with proof of how close to the best possible they are."""

from typing import TYPE_CHECKING, Any

from leastloss._version import __version__ as __version__

if TYPE_CHECKING:
    from leastloss._public import *  # noqa: F403
else:
    # On first use, so that the command can take charge of Ctrl-C before NumPy and polars load.
    def __getattr__(name: str) -> Any:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module 'leastloss' has no attribute {name!r}")
        import importlib

        public = importlib.import_module("leastloss._public")
        globals().update({one: getattr(public, one) for one in public.__all__})
        globals()["__all__"] = [*public.__all__, "__version__"]
        if name not in globals():
            raise AttributeError(f"module 'leastloss' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
