"""The `monitor` command."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from monitor.cli import (
    actions,
    affected,
    backtest,
    check,
    collecting,
    compare,
    demo,
    drift,
    explain,
    export,
    gate,
    incidents,
    ingest,
    init,
    notify,
    performance,
    report,
    run,
    seats,
    series,
    status,
)
from monitor.cli.common import ConfigOption, tell
from monitor.errors import InputError, MonitorError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

app.command()(demo.demo)
app.command()(init.init)
app.command()(check.check)
app.command()(ingest.ingest)
app.command()(gate.gate)
app.command()(run.run)
app.command()(status.status)
app.command()(incidents.incidents)
app.command()(affected.affected)
app.command()(compare.compare)
app.command()(series.series)
app.command()(performance.performance)
app.command()(actions.ack)
app.command()(actions.mute)
app.command()(actions.accept)
app.command()(notify.notify)
app.command()(backtest.backtest)
app.command()(report.report)
app.command()(explain.explain)
app.command()(seats.seats)
app.command()(drift.drift)
app.command()(export.metrics)
app.command()(export.serve)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("shap-loss-monitor"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    config: ConfigOption = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Watch deployed models through each feature's share of the loss."""
    if config:
        os.environ["MONITOR_CONFIG"] = str(config)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(f"Warning: {record.getMessage()}" if record.levelno >= logging.WARNING else record.getMessage())


def main() -> None:
    collecting.before_imports()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names may lie outside the terminal's encoding
    logger = logging.getLogger("monitor")
    logger.addHandler(_ToStderr())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(prog_name="monitor")
    except (InputError, MonitorError) as error:
        tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
