"""What fleet can see that may explain a difference. None of it is proof."""

from __future__ import annotations

from collections.abc import Iterator

from fleet.analysis.parity_plays import Agreement, Play
from fleet.text import counted
from workers.client.kinds import SAMPLING
from workers.records import to_json
from workers.settings import Identity

FACTS = {
    "revision": "Revision",
    "root": "Weights",
    "kind": "Server",
    "version": "Server version",
    "extra_body": "extra_body",
}


def between(a: Play, b: Play, found: Agreement) -> Iterator[str]:
    """Why `b` may differ from `a`."""
    was, now = a.cell.manifest, b.cell.manifest
    if was.id != now.id:
        settings = (line for line in was.differences(now) if not line.startswith("the cases"))
        yield from (f"Settings: {line}." for line in settings)
    if found.differing and found.whitespace_only == len(found.differing):
        yield "Whitespace: nothing else differs, which points to a chat template or to trimming."
    thoughts = {play.name: play.count("thoughts > 0") for play in (a, b)}
    if any(thoughts.values()) and not all(thoughts.values()) and was.origin != "imported":
        yield f"Thinking: only {max(thoughts, key=thoughts.__getitem__)} reported reasoning."
    if a.record and b.record:
        yield from _identities(a, a.record.identity, b, b.record.identity)
    yield from _prompt_cache(a)
    yield from _prompt_cache(b)


def within(play: Play) -> Iterator[str]:
    """Why a venue may differ from itself."""
    model, record = play.cell.manifest.model, play.record
    if model.seed is None and model.temperature != 0:
        yield "Seed: the cell has none, and its temperature is not 0. Set seed in [model]."
    elif record and record.identity.get("kind") == "anthropic":
        yield "Seed: Anthropic takes none, so its replies need not repeat."
    yield from _prompt_cache(play)
    if record and (record.concurrency or 1) > 1:
        yield (
            f"Batching: {play.name} takes {record.concurrency} requests at a time, and a server's "
            "arithmetic may change with what shares a batch. Try concurrency = 1."
        )


def _identities(a: Play, ours: Identity, b: Play, theirs: Identity) -> Iterator[str]:
    def both(left: object, right: object) -> str:
        shown = ["not known" if value is None else to_json(value) for value in (left, right)]
        return f"{shown[0]} on {a.name} and {shown[1]} on {b.name}"

    model = b.cell.manifest.model
    left, right = ours.get("sampling", {}), theirs.get("sampling", {})
    for key in (key for key in left if getattr(model, key, None) is None):
        if right.get(key, left[key]) != left[key]:
            where = "in [model]" if key in SAMPLING else "alike on both servers"
            yield f"Sampling defaults: {key} is {both(left[key], right[key])}. Set it {where}."
    unset = ", ".join(key for key in SAMPLING if getattr(model, key) is None)
    if unset and not (left and right) and ours.get("kind") != theirs.get("kind"):
        yield f"Sampling defaults: the cell leaves {unset} to unlike servers. Set them in [model]."
    for key, label in FACTS.items():
        comparable = key == "extra_body" or (key in ours and key in theirs)
        if comparable and ours.get(key) != theirs.get(key):
            yield f"{label}: {both(ours.get(key, {}), theirs.get(key, {}))}."


def _prompt_cache(play: Play) -> Iterator[str]:
    if cached := play.count("cached > 0"):
        llama = play.record and play.record.identity.get("kind") == "llamacpp"
        advice = "Set prompt_cache = false for it." if llama else "Turn it off on the server."
        yield f"Prompt cache: {play.name} read from one in {counted(cached, 'case')}. {advice}"
