"""A project whose incidents and states a test writes, to see what is sent."""

from datetime import timedelta

from sqlalchemy import update

from monitor.notify.sending import send_messages
from monitor.store.results import incidents, schema
from tests.support.results import DAY, add_baseline, add_incident, add_model


class Desk:
    """Its model has been run through `today`."""

    def __init__(self, project, name="m"):
        self.project, self.name, self.today = project, name, DAY
        self.state("ok")
        with project.database.write() as connection:
            self.baseline = add_baseline(connection, name, ["age"])

    def state(self, state, **columns):
        days = dict.fromkeys(("newest_day", "newest_traffic_day", "judged_through"), self.today)
        with self.project.database.write() as connection:
            add_model(connection, self.name, state=state, detail=f"It is {state}.", **days | columns)
            connection.execute(update(schema.baselines).filter_by(model=self.name).values(checked_through=self.today))

    def open(self, features=("age",), **columns):
        days = {"started_on": self.today - timedelta(days=3), "noticed_on": self.today, "opened_on": self.today}
        with self.project.database.write() as connection:
            return add_incident(connection, self.name, self.baseline, list(features), **days | columns)

    def change(self, number, **columns):
        with self.project.database.write() as connection:
            incidents.change(connection, number, columns)

    def recover(self, number, day=None):
        day = day or self.today
        self.change(number, resolved_on=day, recovered_on=day.isoformat())

    def send(self):
        return send_messages(self.project, [self.name])
