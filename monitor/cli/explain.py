"""`monitor explain`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.cli.common import ConfigOption, JsonOption, ModelArgument, open_project, print_json
from monitor.cli.outputs import PlotOption, check_plot, show, write_plot
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.explain.clusters import Clusters
    from monitor.explain.credit import Credit
    from monitor.explain.pick import Pick

Method = Literal[
    "loss", "shap", "path", "independent", "kernel", "interactions", "lime", "text", "flow", "asymmetric", "clusters"
]


def explain(
    model: ModelArgument,
    row_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The id of a logged row.")] = None,
    method: Annotated[Method | None, typer.Option(help="Default: loss for a row, clusters for an incident.")] = None,
    of: Annotated[
        Literal["prediction", "loss"] | None,
        typer.Option(help="What to explain. Default: the prediction, but the loss for the methods loss and clusters."),
    ] = None,
    of_class: Annotated[
        str | None, typer.Option("--class", help="Of many classes. Default: the one predicted.")
    ] = None,
    incident: Annotated[
        int | None, typer.Option(help="In place of ID: cluster this incident's rows, or pick a few with lime.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="For the method text. Default: the one column that holds several words.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For the methods that sample.")] = 0,
    plot: PlotOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Split one logged row's loss or prediction among the features."""
    method = method or ("loss" if incident is None else "clusters")
    if (row_id is None) == (incident is None):
        raise InputError("Give either the id of a row or --incident.")
    if incident is None and method == "clusters":
        raise InputError("One row has no clusters; give --incident in place of the id.")
    if incident is not None and method not in ("clusters", "lime"):
        raise InputError(f"The method {method} explains one row; give its id, or use --method clusters or lime.")
    if method in ("loss", "clusters") and of == "prediction":
        raise InputError(f"The method {method} explains the loss; for the prediction, use --method shap.")
    if column is not None and method != "text":
        raise InputError("Only the method text explains one column; add --method text, or leave out --column.")
    check_plot(plot)

    from monitor.report.explaining import Question, explain_incident, explain_row

    question = Question(method, of == "loss" or method in ("loss", "clusters"), of_class, seed, column)
    result: Credit | Clusters | Pick
    with open_project(config) as project:
        if incident is None:
            result = explain_row(project, model, str(row_id), question)
        else:
            result = explain_incident(project, model, incident, question)
    if plot:
        write_plot(result.plot(), plot)
    if as_json:
        print_json(result.to_dict())
    else:
        show(result)
