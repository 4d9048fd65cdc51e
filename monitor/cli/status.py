"""`monitor status`."""

from monitor.cli.common import ConfigOption, JsonOption, open_project, print_json, say

SHOWN_DAYS = 35  # a month of late labels; --json has them all


def status(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Say what state each model's last run left it in."""
    from monitor.notify.troubles import delivery_warnings
    from monitor.pipeline.status import status_of

    with open_project(config) as project:
        entries = status_of(project)
        for entry in entries:
            entry["warnings"] += delivery_warnings(project, entry["model"])
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        say(f"{entry['model']}: {entry['state'].replace('_', ' ')}. {entry['detail']}")
        say(f"  open pages: {entry['open_pages']}, open notices: {entry['open_notices']}")
        for day in entry["recent_days"][-SHOWN_DAYS:]:
            standing = "provisional" if day["provisional"] else "final"
            say(f"  {day['day']}: {day['rows']:,} rows, {day['label_coverage']:.0%} labelled, {standing}")
        for warning in entry["warnings"]:
            say(f"  warning: {warning}")
