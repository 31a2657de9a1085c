"""Tells a large installed package, such as SymPy or Matplotlib, from the user's own code and from small packages."""

from __future__ import annotations

import collections
import functools
import sys
from pathlib import Path

from tinyad.recorder.watching.following import LIBRARIES

LARGE = 30
"""So many modules of one package have been imported."""


def is_large(package: str) -> bool:
    return package in _large_packages(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _large_packages(modules: int) -> frozenset[str]:
    counts = collections.Counter(name.partition(".")[0] for name in list(sys.modules))
    large = {package for package, count in counts.items() if count >= LARGE} - LIBRARIES - {"tinyad"}
    files = {package: getattr(sys.modules.get(package), "__file__", None) for package in large}
    return frozenset(package for package, file in files.items() if file and _is_site(Path(file).parent.parent))


@functools.cache
def _is_site(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))
