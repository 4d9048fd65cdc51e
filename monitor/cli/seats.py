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
    from monitor.report.history import DailyHistory
    from monitor.report.incident import numbered
    from monitor.report.stored import subject_of

    if source == "gain" and incident_id is None:
        return "split gain", {}, votes.by_gain(load_monitored(project, model).explainer)
    history = DailyHistory(subject_of(project, model))
    if not history.served:
        raise InputError(f"Model {model!r} has no baseline yet; load its reference days and call `monitor run`.")
    incident = None if incident_id is None else numbered(history.incidents, model, incident_id)
    if source == "loss":
        incident = incident or next((each for each in history.incidents if each.is_page), None)
        if incident is None:
            raise InputError(f"Model {model!r} has had no page; name a notice with --incident, or count --votes shap.")
        if not any((added := votes.by_added_loss(history, incident)).values()):
            raise InputError(f"No feature clearly adds loss in incident {incident.id}; count --votes shap instead.")
        return f"added loss in incident {incident.id}", {}, added
    days = history.days_of(incident) if incident else history.recent_days()
    version = history.main_version(days) if incident else history.newest_version
    if source == "gain":
        return "split gain", {}, votes.by_gain(version.explainer())
    days = history.served_by(version, days)
    before, now = votes.by_shap(history, version, days)
    if not days:
        return "mean |SHAP| on the reference", {}, now
    return f"mean |SHAP| from {days[0]} to {days[-1]}", before, now
