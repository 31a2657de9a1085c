"""Packages too large for `make test`. Without them their tests are skipped, except in CI, which installs them."""

import importlib
import os

import pytest


def import_or_skip(name):
    if os.environ.get("TINYAD_TEST_EXTRAS") == "required":
        return importlib.import_module(name)
    return pytest.importorskip(name, reason=f"{name} is not installed; `make frameworks` installs it")
