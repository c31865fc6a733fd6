"""Producing and reading with the settings that the platform relies on."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from streams import limits
from streams.connection import Connection
from streams.errors import BrokerError

TIMEOUT = 30.0
_BATCH = 1000


def producer(connection: Connection) -> Producer:
    settings = {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
        "message.max.bytes": limits.RECORD_BYTES,
        "message.timeout.ms": int(TIMEOUT * 1000),
        "linger.ms": 1,
    }
    return Producer(connection.config() | settings)


@contextmanager
def broker_errors(purpose: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise BrokerError(f"could not {purpose}: {error.args[0].str()}") from None


def partition_count(client: AdminClient | Consumer, topic: str) -> int:
    with broker_errors(f"look up {topic}"):
        metadata = client.list_topics(topic, timeout=TIMEOUT).topics[topic]
    if metadata.error:
        raise BrokerError(
            f"cannot use {topic} ({metadata.error.str()}): check --prefix and your access rights; "
            "`streams apply` creates the topics"
        )
    return len(metadata.partitions)


class Reader:
    """Reads committed records outside any consumer group: readers never affect each other."""

    def __init__(self, connection: Connection) -> None:
        settings = {
            "group.id": connection.topic("reader"),
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            # A new assignment waits for the fetch that is under way.
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 10,
        }
        self.consumer = Consumer(connection.config() | settings)

    def close(self) -> None:
        self.consumer.close()

    def end(self, topic: str, partition: int) -> int:
        where, deadline = TopicPartition(topic, partition), time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                return int(self.consumer.get_watermark_offsets(where, timeout=5)[1])
            time.sleep(0.2)
            partition_count(self.consumer, topic)  # learns of a new leader, or names the refusal
        raise BrokerError(f"could not find the end of {topic} within {TIMEOUT:g} s")

    def batches(self, topic: str, starts: Mapping[int, int]) -> Iterator[list[Message]]:
        """Endless. Batches may be empty, and mark a partition's end with an error record."""
        self.consumer.assign([TopicPartition(topic, *start) for start in starts.items()])
        while True:
            first = self.consumer.poll(0.2)
            batch = [] if first is None else [first, *self.consumer.consume(_BATCH, 0)]
            for record in batch:
                if (error := record.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise BrokerError(f"could not read {topic}: {error.str()}")
            yield batch

    def records(self, topic: str, starts: Mapping[int, int], follow: bool) -> Iterator[Message]:
        """Up to each partition's end or, with `follow`, for ever."""
        unfinished, heard = set(starts), time.monotonic()
        for batch in self.batches(topic, starts):
            for record in batch:
                if not record.error():
                    yield record
                elif not follow:
                    unfinished.discard(record.partition() or 0)
            if not unfinished:
                return
            if batch or follow:
                heard = time.monotonic()
            elif time.monotonic() - heard > TIMEOUT:
                raise BrokerError(f"Kafka stopped answering while {topic} was being read")


def read(
    connection: Connection,
    topic: str,
    partitions: Iterable[int] | None = None,
    follow: bool = False,
) -> Iterator[Message]:
    """The committed records of a topic, named without its prefix, from the start."""
    reader, name = Reader(connection), connection.topic(topic)
    try:
        # Always asked: a consumer that is assigned before it knows the leaders pauses for 0.5 s.
        count = partition_count(reader.consumer, name)
        partitions = range(count) if partitions is None else partitions
        yield from reader.records(name, dict.fromkeys(partitions, OFFSET_BEGINNING), follow)
    finally:
        reader.close()
