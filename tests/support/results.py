"""Made-up results, written straight into the tables, for cases that a real run would take long to reach."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
from sqlalchemy import insert

from monitor.store.bulk import insert_many, upsert
from monitor.store.results import drift, incidents, schema
from monitor.store.results.performance_schema import performance_days, performance_metrics

DAY = date(2022, 6, 1)


def add_model(connection, name, **columns):
    now = datetime.now(UTC)
    days = dict.fromkeys(("newest_day", "newest_traffic_day", "judged_through"), DAY)
    row = {"state": "ok", "detail": "", "timezone": "UTC", **days}
    upsert(connection, schema.models, [{"name": name, "last_run_at": now, "last_success_at": now} | row | columns])


def add_baseline(connection, model, features, version="initial", superseded=False):
    """The reference has a loss of 10, and each feature a SHAP loss of -1 and one slice."""
    row = {"model": model, "version": version, "superseded": superseded, "reference_loss": 10.0, "warnings": []}
    row |= {"checked_through": DAY}
    row |= {
        "model_hash": "",
        "settings_hash": "",
        "reference_start": date(2018, 1, 1),
        "reference_end": date(2018, 3, 1),
    }
    baseline = connection.scalar(insert(schema.baselines).values(row).returning(schema.baselines.c.id))
    count = len(features)
    key = {"baseline_id": [baseline] * count, "feature": np.arange(count)}
    insert_many(connection, schema.features, key | {"name": features, "reference_shap_loss": [-1.0] * count})
    insert_many(connection, schema.slices, key | {"slice": np.arange(count), "label": ["all"] * count})
    return baseline


def add_day(connection, baseline, shap_loss, statistic=None, day=DAY, rows=100, labelled=100, in_force=True):
    """A day with a loss of 12, on which each feature's excess is half its SHAP loss."""
    row = {"baseline_id": baseline, "day": day, "in_force": in_force, "final": True, "fingerprint": "", "sums": b""}
    row |= {"rows": rows, "labelled": labelled, "weight": labelled, "loss": 12.0 if labelled else None, "mismatched": 0}
    connection.execute(insert(schema.days), row)
    count = len(shap_loss)
    shap_loss, numbers, zeros = np.array(shap_loss, dtype=float), np.arange(count), np.zeros(count, dtype=int)
    means = {"baseline_id": [baseline] * count, "day": [day] * count, "shap_loss": shap_loss, "excess": shap_loss / 2}
    statistic = np.full(count, np.nan) if statistic is None else np.array(statistic, dtype=float)
    counts = {"feature": numbers, "missing": zeros, "unseen": zeros, "statistic": statistic}
    insert_many(connection, schema.feature_days, means | counts)
    insert_many(connection, schema.slice_days, means | {"slice": numbers, "rows": zeros + rows})


def add_drift(connection, baseline, scores, day=DAY):
    """`scores` maps (subject, name) to a score, whose threshold is 0.1, or to None for untested."""
    rows = [
        {"subject": subject, "name": name, "score": score, "drifted": (score or 0) >= 0.1}
        | ({"method": "untested", "threshold": None} if score is None else {"method": "wasserstein", "threshold": 0.1})
        for (subject, name), score in scores.items()
    ]
    drift.save(connection, baseline, day, "", rows)


def add_incident(connection, model, baseline, features, **columns):
    row = {"model": model, "baseline_id": baseline, "severity": "page", "origin": "input", "kind": "swap"}
    row |= {"summary": "It broke."}
    row |= {"feature": features[0] if features else "", "features": features, "values": [], "segment": None}
    row |= {"confirmed": True, "withdrawn": False, "recovered_on": None, "repair": None, "example_ids": []}
    row |= {"started_on": DAY - timedelta(days=3), "noticed_on": DAY, "opened_on": DAY, "added_loss": 0.08}
    return incidents.add(connection, row | columns)


def add_performance(connection, model, day=DAY, measured=True, sites=("north", "south")):
    """A loss of 4 that was estimated at 5, and errors of half that. Site k has 100 + k rows."""
    connection.execute(insert(performance_days), {"model": model, "day": day, "fingerprint": "", "measured": measured})
    rows = [
        {"model": model, "day": day, "segment": segment, "value": value, "metric": metric, "includes_harm": False}
        | {"rows": 100 + k, "labelled": 100 * measured, "estimated": 5 * scale}
        | {key: number * scale if measured else None for key, number in {"measured": 4, "low": 3, "high": 6}.items()}
        for k, (segment, value) in enumerate([*(("site", site) for site in sites), ("", "")])
        for metric, scale in {"loss": 1, "mae": 0.5, "rmse": 0.5}.items()
    ]
    connection.execute(insert(performance_metrics), rows)


def write_config(folder, *names):
    """A config whose model files are never opened."""
    model = {"model": "model.json", "task": "regression", "columns": {"id": "id", "timestamp": "at", "label": "y"}}
    model["reference"] = {"start": "2018-01-01", "end": "2018-03-01"}
    path = folder / "monitor.yaml"
    path.write_text(json.dumps({"models": dict.fromkeys(names, model)}, ensure_ascii=False), encoding="utf-8")
    return path
