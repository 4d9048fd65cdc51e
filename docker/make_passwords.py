"""Writes the stack's passwords into a folder. Those that are there already stay, since Postgres remembers them."""

import json
import secrets
import sys
from pathlib import Path

NAMES = ("postgres", "monitor", "reader", "airflow", "airflow_admin", "airflow_signing", "grafana_admin")


def make_passwords(folder: Path) -> None:
    for name in NAMES:
        if not (folder / name).exists():
            (folder / name).write_text(secrets.token_hex(32))
    known = {name: (folder / name).read_text() for name in NAMES}
    (folder / "airflow_users.json").write_text(json.dumps({"admin": known["airflow_admin"]}))
    # With this file no URL needs a password. Clients ignore it if others can read it.
    pgpass = folder / "pgpass"
    pgpass.touch(mode=0o600)
    pgpass.write_text("".join(f"*:*:*:{role}:{known[role]}\n" for role in ("monitor", "airflow")))


if __name__ == "__main__":
    make_passwords(Path(sys.argv[1]))
