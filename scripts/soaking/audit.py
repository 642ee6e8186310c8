"""The books. Each audit yields lines: whether it holds (None if not judged), and its figures."""

import itertools
import re
from collections import Counter
from statistics import median

UNSPOOLED = 2  # seconds before `kill -9` in which an announced event may not be on disk yet
WARM_UP = 1 / 3  # of the run
MEMORY_GROWTH = 0.05
SLACK = 2  # descriptors or threads, which come and go with the faults under way
SHORTEST_TREND = 10  # minutes; a shorter run is all warm-up


def key_of(record):
    """A camera's status has an id only in a sink."""
    if "status" in record:
        return record["source"], record["time"], record["status"]
    return record["id"]


def frames(daemon, status):
    """With the cameras at rest, the stages' counts must add up to the results that were seen."""
    for name, camera in status["cameras"].items():
        stages = list(itertools.takewhile(lambda one: one["name"] != "changes", camera["stages"]))
        taken, numbers = stages[0]["received"], daemon.frames[name]
        dropped = sum(stage["dropped"] for stage in stages)
        damaged = sum(stage["failed"] for stage in stages if stage["name"] == "decode")
        adds_up = taken == len(numbers) + dropped + damaged and max(numbers, default=0) < taken
        yield (
            adds_up and not camera["restarts"],
            f"frames of {name}: {taken} taken; {len(numbers)} results seen, {dropped} dropped as "
            f"stale, {damaged} damaged; {camera['restarts']} restarts of the stream",
        )


def requests(daemon, clients):
    outcomes = sum((client.outcomes for client in clients), Counter())
    listed = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    yield outcomes["answered"] > 0, f"requests: {listed}"
    for client in clients:
        yield from ((False, mistake) for mistake in client.mistakes[:5])
    received = dict(daemon.responses)
    counters = re.findall(r'responses_total\{code="(\d+)"\} (\S+)', daemon.get("/metrics").decode())
    sent = {int(code): int(float(count)) for code, count in counters}
    yield sent == received, f"responses of the last process: {sent} sent, {received} received"


def events(name, announced, records):
    """All that the event stream announced must have reached the receiver, in that order."""
    firsts = {key_of(record): record for record in records}  # a repeat keeps the first's place
    places = {key: place for place, key in enumerate(firsts)}
    order, lost, unspooled = [], [], 0
    for daemon, life in itertools.groupby(announced, lambda entry: entry[0]):
        news = [(when, key_of(record)) for _, when, record in life]
        while daemon.killed_at and news and news[-1][0] > daemon.killed_at - UNSPOOLED:
            if news[-1][1] in places:
                break
            news.pop()
            unspooled += 1
        order += [places[key] for _, key in news if key in places]
        lost += [key for _, key in news if key not in places]
    swapped = sum(before > after for before, after in itertools.pairwise(order))
    labels, gaps = {}, 0
    for event in (record for record in firsts.values() if "label" in record):
        gaps += event.get("previous") not in (None, labels.get(event["source"]))
        labels[event["source"]] = event["label"]
    yield (
        bool(order) and not (lost or swapped or gaps),
        f"events at the {name}: {len(order)} of {len(announced)} arrived, {len(lost)} lost, "
        f"{unspooled} not yet spooled at a kill, {swapped} out of order, {gaps} gaps in the "
        f"labels, {len(records) - len(firsts)} repeats",
    )
    yield from ((False, f"never reached the {name}: {key}") for key in lost[:5])


def resources(daemon, start, end):
    """The median of the tenth of the run after warm-up, against that of its last tenth."""
    length = end - start
    is_judged, warm = length >= 60 * SHORTEST_TREND, start + WARM_UP * length
    if is_judged:
        lived = end - daemon.started
        yield daemon.started < warm, f"the last process lived {lived:.0f} s of {length:.0f} s"
    usage = [sample for sample in daemon.usage if sample.at >= warm]
    early = [sample for sample in usage if sample.at <= usage[0].at + length / 10]
    late = [sample for sample in usage if sample.at >= usage[-1].at - length / 10]
    for what in ("memory", "descriptors", "threads"):
        before, after = (median(getattr(one, what) for one in part) for part in (early, late))
        if what == "memory":
            holds = after <= before * (1 + MEMORY_GROWTH)
            figures = f"{before / 1e6:.1f} MB to {after / 1e6:.1f} MB ({after / before - 1:+.1%})"
        else:
            holds, figures = after <= before + SLACK, f"{before:g} to {after:g}"
        yield holds if is_judged else None, f"{what}: {figures}"


def recovery(recoveries, within):
    everything = [seconds for times in recoveries.values() for seconds in times]
    for name, times in [*sorted(recoveries.items()), ("all faults", everything)]:
        figures = f"back in {median(times):.1f} s at the median, {max(times):.1f} s at worst"
        yield max(times) <= within, f"{name}: {len(times)} times, {figures}"
