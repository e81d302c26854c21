"""Tests that need something from outside skip without it, or fail if SOFTSENSOR_REQUIRE_TOOLS=1."""

import os

import pytest


def require(found, name):
    if not found:
        stop = pytest.fail if os.environ.get("SOFTSENSOR_REQUIRE_TOOLS") == "1" else pytest.skip
        stop(f"{name} was not found")
    return found
