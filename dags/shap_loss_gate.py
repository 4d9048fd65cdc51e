"""A task for your own DAG, which holds back what follows it unless a scored batch is sound.

from shap_loss_gate import gate

publish(gate("fares", score()))
"""

import logging
from pathlib import Path

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowFailException

logger = logging.getLogger(__name__)


@task(multiple_outputs=False)
def gate(model: str, paths: str | list[str], pass_unjudged: bool = False) -> str | list[str]:
    """Does what `monitor gate` does, and hands `paths` on. To try a stopped batch again cannot help, so it is not.

    `pass_unjudged` lets through a batch that cannot be judged, as when it is too small or the model is warming up.
    """
    from monitor.errors import InputError
    from monitor.operations.remedies import gate_files
    from monitor.project.project import Project

    try:
        with Project.open() as project:
            verdict = gate_files(
                project, model, [Path(each) for each in ([paths] if isinstance(paths, str) else paths)]
            )
    except InputError as error:
        raise AirflowFailException(f"{model}: {error}") from None
    told = "\n".join(verdict.lines(model))
    for line in verdict.warnings:
        logger.warning("%s", line)
    if verdict.faults or (verdict.unjudged and not pass_unjudged):
        raise AirflowFailException(told)
    logger.log(logging.WARNING if verdict.unjudged else logging.INFO, "%s", told)
    return paths
