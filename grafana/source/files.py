"""The dashboards as the text of their files."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.source import feature, fleet, model, performance


def dashboard_files() -> dict[str, str]:
    files = {}
    for name, module in {"fleet": fleet, "model": model, "feature": feature, "performance": performance}.items():
        board = module.board().build()
        for number, panel in enumerate(board.panels or (), start=1):
            panel.id_val = number
        files[f"{name}.json"] = json.dumps(board, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
    return files
