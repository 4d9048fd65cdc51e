"""Paging services, where a message opens an alert that stays until a request with the same key closes it."""

import sys
from typing import Any

import requests

# By Apprise's class, the attribute that holds the key. With `action=map` each closes its alert on a success.
_KEYS = {
    "NotifyFireHydrant": "dedup",
    "NotifyGoAlert": "dedup",
    "NotifyILert": "dedup",
    "NotifyIncidentIO": "dedup",
    "NotifyOpsiMate": "dedup",
    "NotifyPagerDuty": "dedup",
    "NotifyPagerTree": "thirdparty",
    "NotifySIGNL4": "external_id",
    "NotifySplunk": "entity_id",
    "NotifySquadcast": "dedup",
}
# Apprise closes these by ids that it keeps in memory; in a later process it sends nothing, and reports success.
_ALIAS_APIS = {"NotifyJira": "JIRA_API_LOOKUP", "NotifyOpsgenie": "OPSGENIE_API_LOOKUP"}
_OPEN_ONLY = {"NotifyBetterStack", "NotifyLFGAlarm", "NotifySpike", "NotifyXMatters"}


def is_keyed(service: Any) -> bool:
    """Whether it knows an alert by our key, so that a repeated request does no harm."""
    return type(service).__name__ in _KEYS | _ALIAS_APIS


def cannot_close(service: Any) -> bool:
    """Whether every message opens an alert there, a resolution too."""
    return type(service).__name__ in _OPEN_ONLY and getattr(service, "mode", None) != "logs"


def join_responders(service: Any) -> None:
    """Of several requests with one alias only the first counts, so that one must name all responders."""
    if type(service).__name__ in _ALIAS_APIS:
        service.batch_size = service.default_batch_size


def set_alert(service: Any, key: str, closing: bool) -> None:
    """Make the next message open or close the alert with this key, whatever the URL says."""
    name = type(service).__name__
    if name in _KEYS:
        service.action = "map"
        setattr(service, _KEYS[name], key)
        if name == "NotifySIGNL4":
            service.status = None
    elif name in _ALIAS_APIS:
        service.action, service.alias = "new", key
        vars(service).pop("send", None)
        if closing:
            service.send = lambda body, **_: _close_by_alias(service, body)


def _close_by_alias(service: Any, note: str) -> bool:
    regions = getattr(sys.modules[type(service).__module__], _ALIAS_APIS[type(service).__name__])
    url, content = f"{regions[service.region_name]}/{service.alias}/close", {"source": service.app_desc, "note": note}
    accepted, _ = service._fetch(requests.post, url, content, {"identifierType": "alias"})
    return bool(accepted)
