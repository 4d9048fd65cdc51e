"""`monitor seats`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.cli.common import ConfigOption, JsonOption, ModelArgument, open_project, print_json, say
from monitor.cli.outputs import PlotOption, check_plot, show, write_plot
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.project.project import Project
    from monitor.report.votes import Votes

Source = Literal["shap", "gain", "loss"]


def seats(
    model: ModelArgument,
    count: Annotated[int, typer.Option("--seats", min=1, max=1000, help="The size of the parliament.")] = 100,
    votes: Annotated[Source, typer.Option(help="Mean |SHAP|, split gain, or an incident's added loss.")] = "shap",
    incident: Annotated[int | None, typer.Option(help="Count this incident's days, not the newest.")] = None,
    alliance: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FEATURE,…", help="Features or patterns that stand as one party. Repeatable."),
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A feature or pattern to leave out. Repeatable.")] = None,
    threshold: Annotated[float, typer.Option(help="The share of votes that a party needs, such as 0.05.")] = 0.0,
    plot: PlotOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Share out seats among the features by importance, with D'Hondt's method."""
    from monitor.explain.seats import apportion
    from monitor.explain.terminal import seat_table

    check_plot(plot)
    alliances = _alliances(alliance or [])
    with open_project(config) as project:
        counted, before, now = _count(project, model, votes, incident)
    elect = partial(apportion, seats=count, alliances=alliances, exclude=exclude or (), threshold=threshold)
    parliament, reference = elect(now), elect(before) if before else None
    if plot:
        write_plot(parliament.plot(reference), plot)
    if as_json:
        print_json(parliament.seats)
        return
    say(f"{count} seats by {counted}")
    show(seat_table(parliament.seats, parliament.votes, reference.seats if reference else None))


def _alliances(given: list[str]) -> dict[str, list[str]]:
    alliances: dict[str, list[str]] = {}
    for text in given:
        name, _, members = text.partition("=")
        if not name.strip() or not members.strip():
            raise InputError(f"{text!r} is no alliance; write it like --alliance 'rooms=room_*,ward'.")
        alliances.setdefault(name.strip(), []).extend(member.strip() for member in members.split(","))
    return alliances


def _count(project: "Project", model: str, source: Source, incident_id: int | None) -> tuple[str, "Votes", "Votes"]:
    """What was counted, the reference's votes if it has any, and the votes now."""
    from monitor.project.monitored import load_monitored
    from monitor.report import votes
    from monitor.report.history import History
    from monitor.report.incident import incidents_of, numbered
    from monitor.report.samples import monitored_of

    incidents = incidents_of(project, model)
    incident = None if incident_id is None else numbered(incidents, model, incident_id)
    if source == "loss":
        incident = incident or next((each for each in incidents if each.is_page), None)
        if incident is None:
            raise InputError(f"Model {model!r} has had no page; name a notice with --incident, or count --votes shap.")
        history = History(project, incident.baseline_id)
        added = votes.by_added_loss(history, incident, history.days_of(incident, incidents))
        return f"added loss in incident {incident.id}", {}, added
    monitored = monitored_of(History(project, incident.baseline_id)) if incident else load_monitored(project, model)
    if source == "gain":
        return "split gain", {}, votes.by_gain(monitored)
    assert monitored.record
    history = History(project, monitored.record.id)
    days = history.days_of(incident, incidents) if incident else history.recent_days()
    before, now = votes.by_shap(monitored, history, days)
    return (
        (f"mean |SHAP| from {days[0]} to {days[-1]}", before, now)
        if days
        else ("mean |SHAP| on the reference", {}, now)
    )
