"""Creates the topics, and refuses ones that would break a guarantee."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from streams import limits
from streams.connection import Connection
from streams.errors import BrokerError, InputError
from streams.messages.common import listing
from streams.topics import PROCESSORS, Processor

_TIMEOUT = 60


class Layout(NamedTuple):
    partitions: int
    replicas: int


class Rule(NamedTuple):
    """A topic setting that a guarantee rests on."""

    setting: str
    value: str
    otherwise: str


_NO_LOST_COMMITS = Rule("unclean.leader.election.enable", "false", "committed records can be lost")
_FOR_EVER = (
    Rule("cleanup.policy", "delete", "compaction keeps one record per market or hierarchy"),
    Rule("retention.ms", "-1", "records expire before they are read or audited"),
    Rule("retention.bytes", "-1", "records expire before they are read or audited"),
)
_BROKER_TIME = Rule("message.timestamp.type", "LogAppendTime", "senders choose their own time")
# The broker then holds a record to the size limit as it is read, not as it was sent.
_PLAIN = Rule("compression.type", "uncompressed", "a small record can unpack to stop a worker")
_COMPACTED = Rule("cleanup.policy", "compact", "state expires, or restoring it takes ever longer")
_BROKER_CLOCK = _BROKER_TIME._replace(otherwise="a worker cannot learn the broker's time")
# Kafka never compacts the segment that it is writing. Small segments bound what a restore reads.
_QUICK_RESTORE = {
    "segment.bytes": str(2 * limits.RECORD_BYTES),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.2",
    "delete.retention.ms": "3600000",
}


def _rules(processor: Processor) -> dict[str, tuple[Rule, ...]]:
    """By topic. An audit replays the inputs and the journal, and compares what was paid."""
    rules: dict[str, tuple[Rule, ...]] = dict.fromkeys(processor.outputs, _FOR_EVER[:1])
    rules |= dict.fromkeys(processor.inputs, (*_FOR_EVER, _BROKER_TIME, _PLAIN))
    rules |= {processor.journal: _FOR_EVER, processor.state: (_COMPACTED, _BROKER_CLOCK)}
    rules |= {name: _FOR_EVER for name in ("rounds", "rewards") if name in rules}
    return {name: (*own, _NO_LOST_COMMITS) for name, own in rules.items()}


def topic_settings() -> dict[str, dict[str, str]]:
    """What each topic is created with. Outputs are kept too, until an operator says otherwise."""
    settings: dict[str, dict[str, str]] = {}
    for processor in PROCESSORS.values():
        for name, rules in _rules(processor).items():
            own = settings.setdefault(name, {"max.message.bytes": str(limits.RECORD_BYTES)})
            own |= {rule.setting: rule.value for rule in (*_FOR_EVER, *rules)}
        settings[processor.state] |= _QUICK_RESTORE
    return settings


def admin_client(connection: Connection) -> AdminClient:
    connection.check()
    return AdminClient(connection.config())


def answer(future: Future[Any], purpose: str, harmless: int | None = None) -> Any:
    """What an admin request returned, or None if it failed with the harmless error code."""
    try:
        return future.result()
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() == harmless:
            return None
        raise BrokerError(f"could not {purpose}: {error.str()}") from None


def create_topics(
    connection: Connection, partitions: int | None = None, replication: int | None = None
) -> None:
    """Creates the topics that are missing, and leaves the others as they are.

    By default they get as many partitions as those that exist, or 4, and up to three replicas.
    """
    admin = admin_client(connection)
    settings = {connection.topic(name): own for name, own in topic_settings().items()}
    existing = _layouts(admin, list(settings))
    counts = {layout.partitions for layout in existing.values()}
    if partitions and counts - {partitions}:
        raise InputError(
            f"the topics under {connection.prefix!r} have {max(counts - {partitions})} partitions, "
            f"not {partitions}; the count cannot change, so take another prefix"
        )
    missing = [topic for topic in settings if topic not in existing]
    if not missing:
        return
    if not replication:
        cluster = answer(admin.describe_cluster(request_timeout=_TIMEOUT), "count the brokers")
        replication = min(3, len(cluster.nodes))
    in_sync = {"min.insync.replicas": str(_in_sync(replication))}
    count = partitions or max(counts, default=4)
    new = [NewTopic(name, count, replication, config=settings[name] | in_sync) for name in missing]
    for topic, future in admin.create_topics(new, request_timeout=_TIMEOUT).items():
        answer(future, f"create {topic}", KafkaError.TOPIC_ALREADY_EXISTS)
    _wait_until_served(admin, missing, count)


def delete_topics(connection: Connection) -> None:
    """For throw-away prefixes: every partition holds files open on its broker."""
    admin = admin_client(connection)
    topics = [connection.topic(name) for name in topic_settings()]
    for topic, future in admin.delete_topics(topics, request_timeout=_TIMEOUT).items():
        answer(future, f"delete {topic}", KafkaError.UNKNOWN_TOPIC_OR_PART)


def check_topics(connection: Connection, processor: Processor) -> int:
    """The number of partitions. Raises `BrokerError`, with every fault, on unsafe topics."""
    admin = admin_client(connection)
    rules = {connection.topic(name): own for name, own in _rules(processor).items()}
    layouts = _layouts(admin, list(rules))
    if missing := [topic for topic in rules if topic not in layouts]:
        raise BrokerError(f"missing topics: {listing(missing, 3)}; `streams apply` creates them")
    resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in rules]
    topics_by_fault = defaultdict(list)
    for resource, future in admin.describe_configs(resources, request_timeout=_TIMEOUT).items():
        topic = resource.name
        entries = answer(future, f"read the settings of {topic}")
        settings = {name: entry.value for name, entry in entries.items()}
        for fault in _setting_faults(settings, rules[topic], layouts[topic].replicas):
            topics_by_fault[fault].append(topic)
    faults = [f"{listing(sorted(topics))}: {fault}" for fault, topics in topics_by_fault.items()]
    counts = [layout.partitions for layout in layouts.values()]
    usual = statistics.mode(counts)
    faults += [
        f"{topic}: has {layout.partitions} partitions and must have {usual}, like the others"
        for topic, layout in layouts.items()
        if layout.partitions != usual
    ]
    if faults:
        raise BrokerError(f"these topics would break a guarantee. {'. '.join(faults)}")
    return usual


def _in_sync(replicas: int) -> int:
    return min(2, replicas)


def _setting_faults(
    settings: Mapping[str, str], rules: tuple[Rule, ...], replicas: int
) -> Iterator[str]:
    for name, value, otherwise in rules:
        if settings[name] != value:
            yield f"{name} is {settings[name]} and must be {value}, or {otherwise}"
    for name, least, otherwise in (
        ("min.insync.replicas", _in_sync(replicas), _NO_LOST_COMMITS.otherwise),
        ("max.message.bytes", limits.RECORD_BYTES, "one large record stops a whole partition"),
    ):
        if int(settings[name]) < least:
            yield f"{name} is {settings[name]} and must be at least {least}, or {otherwise}"


def _layouts(admin: AdminClient, topics: list[str]) -> dict[str, Layout]:
    """Of those topics that exist."""
    layouts = {}
    futures = admin.describe_topics(TopicCollection(topics), request_timeout=_TIMEOUT)
    for topic, future in futures.items():
        if found := answer(future, f"look up {topic}", KafkaError.UNKNOWN_TOPIC_OR_PART):
            replicas = min(len(partition.replicas) for partition in found.partitions)
            layouts[topic] = Layout(len(found.partitions), replicas)
    return layouts


def _wait_until_served(admin: AdminClient, topics: list[str], partitions: int) -> None:
    """The controller confirms a topic before the brokers have opened its logs."""
    deadline = time.monotonic() + _TIMEOUT
    latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
    ends = {TopicPartition(t, p): latest for t in topics for p in range(partitions)}
    while time.monotonic() < deadline:
        if len(_layouts(admin, topics)) == len(topics):
            futures = admin.list_offsets(ends, request_timeout=_TIMEOUT)
            if not any(future.exception() for future in wait(futures.values()).done):
                return
        time.sleep(0.05)
    raise BrokerError(f"Kafka created the topics, but did not serve them within {_TIMEOUT} s")
