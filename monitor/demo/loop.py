"""The way from a page to its remedy, on the broken link: gate, page, affected rows, fix, closed."""

from collections.abc import Iterator

import pandas as pd

from monitor.demo.folder import BATCH_FILE, MODEL_NAME, TRAFFIC_FILE
from monitor.demo.story import Story
from monitor.incidents.impact import Impact
from monitor.incidents.sentence import event
from monitor.operations.listing import list_incidents
from monitor.operations.remedies import gate_files
from monitor.project.project import Project


def steps(project: Project, story: Story) -> Iterator[tuple[str, str]]:
    """Each with what the monitor said. It leaves the link's first broken batch in the folder."""
    first, path = story.date_of(story.outage.start), project.folder / BATCH_FILE
    if not path.exists():
        rows = pd.read_csv(project.folder / TRAFFIC_FILE, dtype=str)
        rows[rows["scored_at"].str.startswith(str(first))].drop(columns="minutes").to_csv(path, index=False)
    verdict = gate_files(project, MODEL_NAME, [path])
    new = [event(each) for each in verdict.faults if each.started == first.toordinal()]
    told = f"stops the rows of {first}, without labels: {new[0]}" if new else f"says: {verdict.lines(MODEL_NAME)[0]}"
    yield "gate", f"`monitor gate {MODEL_NAME} {BATCH_FILE}` {told}"
    for page in list_incidents(project, MODEL_NAME):
        if (page["severity"], page["kind"]) == ("page", "missing"):
            cost = Impact(**page["impact"]).sentence("input")
            yield "page", f"Nobody ran the gate, so incident {page['id']} paged on {page['opened_on']}. {cost}"
            yield "rows", f"`monitor affected {page['id']} --out rows.csv` lists them, with better predictions."
            if page["resolved_on"]:
                yield "fix", f"The link was mended, and the monitor dates that to {page['recovered_on']}."
                yield "closed", f"By itself, on {page['resolved_on']}. Its section of the report is the post-mortem."
