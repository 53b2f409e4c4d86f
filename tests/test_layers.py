"""Imports point one way."""

import re
from pathlib import Path

import pytest

import icl_bench

MAY_IMPORT = {
    "data": set(),
    "engine": set(),
    "tracking": set(),
    "methods": {"data", "engine"},
    "analysis": {"tracking"},
    "sweep": {"data", "engine", "methods", "tracking", "analysis"},
    "advice": {"data", "engine", "tracking", "analysis", "sweep"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    source = "".join(path.read_text() for path in (Path(icl_bench.__file__).parent / package).rglob("*.py"))
    imported = set(re.findall(r"(?:from|import) icl_bench\.(\w+)", source)) & {*MAY_IMPORT, "cli"}
    assert imported - {package} <= MAY_IMPORT[package] and "hydra_plugins" not in source
