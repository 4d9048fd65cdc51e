"""Every table that the code declares."""

import importlib
import pkgutil

import monitor.store
from monitor.store.results.schema import metadata


def declared_tables():
    for module in pkgutil.iter_modules(monitor.store.__path__):
        if module.name.endswith("schema"):
            importlib.import_module(f"monitor.store.{module.name}")
    return metadata
