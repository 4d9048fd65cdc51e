"""`monitor demo`."""

import shlex
import textwrap
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.common import open_project, parse_day, print_table, progress, say, tell

if TYPE_CHECKING:
    from monitor.demo.story import Story
    from monitor.project.project import Project

_WIDTH = 100


def _parse_end(text: str) -> date:
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    end = yesterday if text == "yesterday" else parse_day(text)
    if not date(1980, 1, 1) <= end <= yesterday:
        raise typer.BadParameter(f"choose a day from 1980-01-01 to {yesterday}.")
    return end


def demo(
    folder: Annotated[Path, typer.Argument(help="Where to leave the project.")] = Path("demo"),
    end: Annotated[
        date | None,
        typer.Option(parser=_parse_end, metavar="DATE", help="The last day, or 'yesterday'. Default: 2022-09-30."),
    ] = None,
) -> None:
    """Watch the model of a simulated hospital break in three ways. Leaves a working project in the folder."""
    from monitor.demo.folder import CONFIG_FILE, MODEL_NAME, REPORT_FILE
    from monitor.demo.playing import play, set_up
    from monitor.demo.story import Story
    from monitor.operations.listing import list_incidents
    from monitor.report.writing import write_report

    story = set_up(folder, Story(end=end) if end else Story())
    with open_project(folder / CONFIG_FILE) as project:
        play(project, progress)
        _print_story(story)
        say("What the monitor found, knowing none of that:")
        _print_found(list_incidents(project, MODEL_NAME))
        _print_charts(project, story)
        _print_loop(project, story)
        tell("Writing the report")
        write_report(project, MODEL_NAME, folder / REPORT_FILE)
    say(f"The evidence is in {folder / REPORT_FILE}.")
    say(f"Next: cd {shlex.quote(str(folder))}, and try `monitor status` or `monitor backtest {MODEL_NAME}`.")


def _print_story(story: "Story") -> None:
    faults = {
        "the codes of rooms 6 and 13 are swapped": story.swap,
        "a broken link leaves general_anesthesia blank": story.outage,
        "a new technique slowly shortens cases with atrial_fibrillation": story.drift,
    }
    say("")
    say("A model predicts how long operations take. What went wrong in the simulation:")
    print_table(
        ["from", "to", "fault"],
        ([story.date_of(days[0]), story.date_of(days[-1]), fault] for fault, days in faults.items()),
    )
    say("")


def _print_found(incidents: list[dict[str, Any]]) -> None:
    for each in incidents:
        closed = f"closed {each['resolved_on']}" if each["resolved_on"] else "still open"
        say(f"{each['id']}. A {each['severity']} on {each['opened_on']}, origin {each['origin']}, {closed}")
        _say_wrapped("   ", each["summary"])


def _say_wrapped(lead: str, text: str) -> None:
    for line in textwrap.wrap(
        text, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
    ):
        say(line)


def _print_charts(project: "Project", story: "Story") -> None:
    from monitor.demo.evidence import swap_charts

    charts = swap_charts(project, story)
    days = charts[0].days
    say("")
    say("The total loss hid the swap. A high day is over 3 standard deviations above the reference:")
    print_table(
        ["", f"{days} days before", f"{days} days after", "high"],
        ([chart.name, chart.before, chart.after, f"{chart.days_above_limit} of {days}"] for chart in charts),
    )
    say("")


def _print_loop(project: "Project", story: "Story") -> None:
    from monitor.demo.loop import steps

    say("From a page to its remedy, for the broken link:")
    for step, told in steps(project, story):
        _say_wrapped(f"{step:8}", told)
    say("")
