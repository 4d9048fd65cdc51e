"""A message's text as one service must get it: within its limits, with no markup and no mention."""

import html
import re
from typing import Any

from apprise import NotifyFormat
from apprise.conversion import convert_between

from monitor.notify.messages import OutgoingMessage, one_line

_JOINER = "\N{WORD JOINER}"  # invisible, and part of no name
# The first character of: @name, Zulip's @**name**, Discord's <@id>, Teams' <at>, Google Chat's <users/all>.
_MENTION = re.compile(r"(?<![^\W_])@(?=\S)|@(?=all|channel|everyone|here|room)|<(?=at\b|users/)", re.IGNORECASE)
_SLACK_MENTION = re.compile(r"<(?=!)")  # which other chats copy
_MARKDOWN = re.compile(r"[\\*~`\[\]<>|]|(?<![^\W_])_|_(?![^\W_])|^#", re.MULTILINE)
# These show Markdown, though Apprise hands them plain text, or at least a plain title.
_MARKDOWN_CHATS = {
    f"Notify{name}" for name in ("Cliq", "Discord", "Fluxer", "Guilded", "Mattermost", "Revolt", "Ryver", "Workflows")
}
_SHORTEST_SUMMARY = 60
_KEPT_LINES = 4  # after the summary; more are a list of models, worst first


def title_and_body(service: Any, message: OutgoingMessage) -> tuple[str, str]:
    """Where the whole does not fit, a list's end gives way and then the summary. The link and the commands stay."""
    summary, *rest = message.body.split("\n")
    title = _title(service, message.title)
    room = service.body_maxlen
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        room -= _length(service, title) + service.overflow_max_display_count_width
    link = [f"Report: {message.link}"] if message.link else []
    kept = len(rest)
    while True:
        lines = [*rest[:kept], *[f"And {len(rest) - kept} more; see monitor incidents"] * (kept < len(rest))]
        body = "\n".join([_escaped(service, summary), *link, *(_escaped(service, line) for line in lines)])
        excess = _length(service, body) - room
        if excess > 0 and kept > _KEPT_LINES:
            kept -= 1
            continue
        if excess <= 0 or len(summary) <= _SHORTEST_SUMMARY:
            return title, body
        # An escape takes up to six characters.
        summary = one_line(summary, max(_SHORTEST_SUMMARY, len(summary) - 1 - excess // 6))


def _length(service: Any, text: str) -> int:
    as_sent = service.resolve_format(NotifyFormat.TEXT)
    return len(convert_between(NotifyFormat.TEXT, as_sent, text))  # type: ignore[no-untyped-call]


def _title(service: Any, title: str) -> str:
    if service.title_maxlen <= 0:  # Apprise makes it the body's first line
        return _escaped(service, title)
    name, title = type(service).__name__, one_line(_without_mentions(service, title), service.title_maxlen)
    if name == "NotifySlack" and service.mode in ("workflow", "trigger"):  # Apprise escapes it in the other modes
        return html.escape(title, quote=False)
    return _MARKDOWN.sub(r"\\\g<0>", title) if name in _MARKDOWN_CHATS else title


def _escaped(service: Any, line: str) -> str:
    name, line = type(service).__name__, _without_mentions(service, line)
    if name == "NotifyZulip":  # its Markdown has no escapes
        return re.sub(r"\](?=\()|\*(?=\S)", rf"\g<0>{_JOINER}", line)
    if name in _MARKDOWN_CHATS and service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT:
        return _MARKDOWN.sub(r"\\\g<0>", line)
    return line


def _without_mentions(service: Any, text: str) -> str:
    text = _MENTION.sub(rf"\g<0>{_JOINER}", text)
    return text if type(service).__name__ == "NotifySlack" else _SLACK_MENTION.sub(f"<{_JOINER}", text)
