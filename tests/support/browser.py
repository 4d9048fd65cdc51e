"""Opens a file in headless Chromium, and notes what a report must never do."""

from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import sync_playwright

from tests.support.servers import require_program

DESKTOP, PHONE = 1280, 360


@dataclass
class Visit:
    page: object
    complaints: list  # console messages, errors, dialogs and requests

    def text(self):
        return self.page.inner_text("body")

    def broken_pictures(self):
        return self.page.evaluate("[...document.images].filter(i => !i.naturalWidth).map(i => i.alt)")

    def lines(self, selector):
        """What a chart has drawn: by name, the values by day."""
        traces = self.page.locator(selector).evaluate("chart => chart.data.map(t => [t.name, t.x, t.y])")
        return {name: dict(zip(x, y, strict=True)) for name, x, y in traces if name}

    def table(self, name, within="body"):
        rows = self.page.locator(within).get_by_role("region", name=name).locator("tr")
        return [row.split("\t") for row in rows.all_inner_texts()]

    def scrolls_sideways(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")


@contextmanager
def visit(path, width):
    program = str(require_program("chromium", "chromium"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page, complaints = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: complaints.append(str(what)))
        page.on("request", lambda sent: sent.url.startswith(("data:", path.as_uri())) or complaints.append(sent.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        yield Visit(page, complaints)
        browser.close()
