"""The one writer of a partition's outputs, state, journal and offsets."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaException, Producer, TopicPartition

from streams import limits
from streams.messages.codec import encode, type_name
from streams.messages.common import Event, Fault, Receipt
from streams.runtime.journal import Entry
from streams.runtime.log import Log, failure
from streams.runtime.store import Change
from streams.topics import TOPIC_OF, Processor, partition_of

logger = logging.getLogger(__name__)

# Also the longest that a dead worker with no successor holds up `read_committed` consumers.
TIMEOUT = 20


class Output(NamedTuple):
    topic: str
    partition: int
    key: bytes
    value: bytes


def output(event: Event, partition: int, partitions: int) -> Output:
    """The record for an event of this partition's engine, or for a fault in its place."""
    try:
        value = encode(event)
        if len(value) > limits.MESSAGE_BYTES:
            raise ValueError(f"{len(value)} bytes are too large")
    except Exception as cause:  # it would fail again after every restart, and stop the partition
        error = f"a {type_name(type(event))} could not be published: {cause}"
        logger.error("%r: %s", event.subject, error)
        return output(Fault(name=event.subject, error=error), partition, partitions)
    if not isinstance(event, Receipt):
        partition = partition_of(event.subject, partitions)
    return Output(TOPIC_OF[type(event)], partition, event.subject.encode(), value)


class Writer:
    """Creating one fences the partition's last writer and ends its open transaction.

    After any error, drop it along with all uncommitted work. Every call blocks.
    """

    def __init__(self, log: Log, processor: Processor, partition: int) -> None:
        self._topic = log.connection.topic
        self._processor = processor
        self._partition = partition
        settings = {
            "transactional.id": f"{self._topic(processor.name)}-{partition}",
            "transaction.timeout.ms": TIMEOUT * 1000,
            "message.max.bytes": limits.RECORD_BYTES,
            # The size of a transaction is bounded before it gets here.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
            "delivery.report.only.error": True,
            # The coordinator asks for a retry until it has finished the transaction before.
            "retry.backoff.ms": 2,
            "retry.backoff.max.ms": 500,
            # Otherwise the first transaction after a broker restart can hang, past any time-out.
            "metadata.recovery.strategy": "none",
        }
        self._producer = Producer(log.connection.config() | settings)
        with self._trying("take over"), closing(log.consumer()) as consumer:
            # A client that looks for its coordinator before it is connected pauses for a second.
            for client in self._producer, consumer:
                client.list_topics(self._topic(processor.state), TIMEOUT)
            self._producer.init_transactions(TIMEOUT)
            self._group = consumer.consumer_group_metadata()
            inputs = [TopicPartition(self._topic(topic), partition) for topic in processor.inputs]
            found = consumer.committed(inputs, TIMEOUT)
        self.group_offsets = {
            topic: place.offset for topic, place in zip(processor.inputs, found, strict=True)
        }

    def commit(
        self,
        outputs: Sequence[Output],
        state: Iterable[Change],
        entry: Entry | None,
        offsets: Mapping[str, int],
    ) -> None:
        """All of it becomes visible, or none."""
        producer, topic, own = self._producer, self._topic, self._partition
        with self._trying("commit on"):
            producer.begin_transaction()
            for name, partition, key, value in outputs:
                producer.produce(topic(name), value, key, partition)
            for key, change in state:
                producer.produce(topic(self._processor.state), change, key, own)
            if entry:
                journal = topic(self._processor.journal)
                producer.produce(journal, msgspec.json.encode(entry), partition=own)
            if offsets:
                places = [TopicPartition(topic(name), own, at) for name, at in offsets.items()]
                producer.send_offsets_to_transaction(places, self._group, TIMEOUT)
            producer.commit_transaction(TIMEOUT)

    @contextmanager
    def _trying(self, purpose: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self._producer.purge()
            raise failure(error.args[0], f"{purpose} partition {self._partition}") from None
