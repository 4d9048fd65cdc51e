"""The files of the demo's project: the same three that a user brings."""

from pathlib import Path
from tempfile import TemporaryDirectory

import skops.io

from monitor.demo.story import Story, score_traffic, train_model
from monitor.errors import InputError

MODEL_NAME = "hospital"
MODEL_FILE = "model.skops"
TRAFFIC_FILE = "traffic.csv"
BATCH_FILE = "batch.csv"
CONFIG_FILE = "monitor.yaml"
REPORT_FILE = "report.html"

_HEADING = "# A simulated hospital, written by `monitor demo`.\n"
_CONFIG = """\
models:
  {name}:
    model: {model}
    task: regression
    columns: {{id: case_id, timestamp: scored_at, label: minutes, prediction: predicted}}
    reference: {{start: {start}, end: {end}}}
    costs: {{too_high: 10, too_low: 30, unit: EUR}}  # a minute of an idle theatre, and of overtime
"""


def write_project(folder: Path, story: Story) -> Path:
    """Write the model, its traffic and the config, and return the config's path. Nothing is overwritten."""
    names = (MODEL_FILE, TRAFFIC_FILE, CONFIG_FILE)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a new folder for the demo.")
    for name in (*names, BATCH_FILE, REPORT_FILE):
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists and would be overwritten; name a new folder for the demo.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = TemporaryDirectory(dir=folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder} ({error.strerror}); name another folder for the demo.") from None
    # The files appear together, so that an interrupted demo can be run again.
    with staging as scratch:
        model = train_model(story)
        skops.io.dump(model, Path(scratch, MODEL_FILE))
        score_traffic(story, model).to_csv(Path(scratch, TRAFFIC_FILE), index=False)
        Path(scratch, CONFIG_FILE).write_text(_config_text(story), encoding="utf-8")
        for name in names:
            Path(scratch, name).rename(folder / name)
    return folder / CONFIG_FILE


def holds_project(folder: Path) -> bool:
    """Whether an earlier demo left its project here."""
    config = folder / CONFIG_FILE
    return config.is_file() and config.read_bytes().startswith(_HEADING.encode())


def _config_text(story: Story) -> str:
    start, end = story.date_of(0), story.date_of(story.reference_days - 1)
    return _HEADING + _CONFIG.format(name=MODEL_NAME, model=MODEL_FILE, start=start, end=end)
