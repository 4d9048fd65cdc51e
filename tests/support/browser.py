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

    def undrawn(self):
        """The titles of the charts that are empty, or have a coordinate that is no number."""
        bad = "plot => !plot.querySelector('svg path, svg rect') || /NaN|undefined/.test(plot.innerHTML)"
        return self.page.evaluate(f"[...document.querySelectorAll('.plot')].filter({bad}).map(p => p.dataset.title)")

    def cut_tables(self):
        wider = "table => table.scrollWidth > table.clientWidth"
        return self.page.evaluate(f"[...document.querySelectorAll('.scroll')].filter({wider}).map(t => t.ariaLabel)")

    def lines(self, selector):
        """What a chart was given to draw: by name, the values by day."""
        days, lines = self.page.locator(selector).evaluate("plot => [plot.chart.x, plot.chart.lines]")
        return {line["name"]: dict(zip(days, line["y"], strict=True)) for line in lines}

    def copied(self, button):
        """What a button puts on the clipboard."""
        self.page.evaluate("addEventListener('copy', e => window.copied = e.clipboardData.getData('text/plain'))")
        button.click()
        return self.page.evaluate("window.copied")

    def table(self, name, within="body"):
        rows = self.page.locator(within).get_by_role("region", name=name).locator("tr")
        return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")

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
        page.locator(".plot:empty").first.wait_for(state="detached")
        yield Visit(page, complaints)
        browser.close()
