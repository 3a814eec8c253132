"""Brings a model file of an older format up to today's, one version at a time."""

from collections.abc import Callable
from typing import Any

import msgspec

from leastloss._errors import require

FORMAT_VERSION = 2
Plain = dict[str, Any]


def _from_version_1(plain: Plain) -> Plain:
    """Version 1 kept a loss's settings beside its name."""
    settings = msgspec.convert(plain.get("loss"), Plain)
    loss = {key: settings.pop(key) for key in ("name", "custom") if key in settings}
    return plain | {"loss": loss | {"settings": settings}}


_STEPS: dict[int, Callable[[Plain], Plain]] = {1: _from_version_1}


def migrated(plain: Plain) -> Plain:
    version = msgspec.convert(plain.get("version"), int)
    require(version >= 1, "its format version never existed")
    for older in range(version, FORMAT_VERSION):
        plain = _STEPS[older](plain)
    return plain | {"version": FORMAT_VERSION}
