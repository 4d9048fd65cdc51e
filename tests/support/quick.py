"""The plugin of `make test-quick`: leaves out each test that would start a Postgres."""


def pytest_collection_modifyitems(config, items):
    def needs_postgres(item):
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        asked = any(isinstance(value, str) and value == "postgres" for value in parameters)
        return asked or "postgres" in item.fixturenames

    config.hook.pytest_deselected(items=list(filter(needs_postgres, items)))
    items[:] = [item for item in items if not needs_postgres(item)]
