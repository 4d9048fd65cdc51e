"""Every table that the code declares."""

import importlib
import pkgutil

import monitor.store
from monitor.store.results.schema import metadata


def declared_tables():
    for module in pkgutil.walk_packages(monitor.store.__path__, "monitor.store."):
        if module.name.endswith("schema"):
            importlib.import_module(module.name)
    return metadata
