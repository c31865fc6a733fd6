"""The Faust app: group membership, assignment, fetching and tables.

Whatever reaches into Faust or aiokafka is here. Faust commits nothing and produces nothing,
because its own transactions can publish an event twice.
"""

import asyncio
import logging
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, Protocol

import faust
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError, for_code
from aiokafka.protocol.offset import OffsetRequest
from faust.app import base
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver

from streams.connection import Connection
from streams.engine import Record
from streams.errors import BrokerError
from streams.runtime.log import Interrupted, Log, Place, reads_committed
from streams.runtime.merge import BUFFER_BYTES, Batch, weight
from streams.signing import HEADER
from streams.state import Stored, Table
from streams.topics import Processor

HEARTBEAT = 1.0
SESSION = 7.0  # a dead worker's partitions move after this; brokers allow no less than 6
# aiokafka has one fetch in flight per broker, and a partition that was left out waits for it.
_IDLE_WAIT, _BUSY_WAIT = 250, 40  # milliseconds
# While records come several at a time, the broker gathers this much or waits. That paces the
# worker, to which even the smallest fetch and transaction cost milliseconds of CPU.
_STEADY_BYTES = 500_000
_FAUST_LOG = logging.getLogger("faust")  # or our subclasses would narrate each step in our log


class Host(Protocol):
    """What the app feeds."""

    def rebalancing(self) -> None: ...
    def assign(self, partitions: set[int]) -> None: ...
    def wanted(self) -> dict[Place, int]: ...
    def deliver(self, place: Place, batch: Batch | None) -> None:
        """None means that the topic does not hold the offset that was wanted."""

    def fail(self, error: BaseException) -> None: ...


class TrackedTable(faust.Table[str, Stored]):
    """One partition's table. It notes the keys that change and leaves the writing to a commit."""

    def __init__(self, app: faust.App) -> None:
        super().__init__(app, name="state", store="memory://")
        self.dirty: set[str] = set()
        self.entries: Table = self.data.data  # to read: Faust takes five calls to get there

    def on_key_get(self, key: str) -> None:
        pass

    def on_key_set(self, key: str, value: Stored) -> None:
        self.dirty.add(key)

    def on_key_del(self, key: str) -> None:
        self.dirty.add(key)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    """Has its own event loop, so heartbeats go on while the engines work."""

    app: "App"
    _steady = False
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        if reads_committed(self.app.processor):
            consumer._isolation_level = "read_committed"
        return consumer

    async def fetch(self, wanted: dict[Place, int]) -> dict[Place, Batch | None]:
        """What has come at or past the wanted offsets, after a short wait at most."""
        consumer, topic = self._ensure_consumer(), self.app.inputs.connection.topic
        places = {TopicPartition(topic(name), number): (name, number) for name, number in wanted}
        starts = {tp: wanted[places[tp]] for tp in consumer.assignment() & places.keys()}
        if not starts:
            consumer._coordinator.check_errors()
            await asyncio.sleep(0.05)
            return {}
        assignment = consumer._subscription.subscription.assignment
        states = {tp: assignment.state_value(tp) for tp in starts}
        for tp, state in states.items():
            if not state.has_valid_position or state.position != starts[tp]:
                consumer.seek(tp, starts[tp])
        busy = len(starts) < len(assignment.tps) or any(
            state.highwater is None or state.position < state.highwater for state in states.values()
        )
        wait = _BUSY_WAIT if busy or self._steady else _IDLE_WAIT
        consumer._fetcher._fetch_max_wait_ms = wait
        consumer._fetcher._fetch_min_bytes = _STEADY_BYTES if self._steady else 1
        consumer._fetcher._prefetch_backoff = 0.01  # how long an unclaimed batch delays the rest
        try:
            fetched = await consumer.getmany(*starts, timeout_ms=wait + _BUSY_WAIT // 2)
        except NoOffsetForPartitionError:  # assigned anew during the wait, and not yet sought
            return {}
        except OffsetOutOfRangeError as error:
            return {places[tp]: None for tp in error.args[0]}
        except UnicodeDecodeError:
            tp = next(tp for tp in consumer._fetcher._records if tp in starts)
            consumer.seek(tp, starts[tp])
            return {places[tp]: await asyncio.to_thread(self._salvage, places[tp], starts[tp])}
        self._steady = sum(map(len, fetched.values())) > 1
        return {
            places[tp]: Batch(
                starts[tp],
                state.position,
                _records(places[tp][0], fetched.get(tp, ())),
                state.highwater,
            )
            for tp, state in states.items()
            if assignment.active and state.position > starts[tp]
        }

    def _salvage(self, place: Place, start: int) -> Batch:
        """Kafka takes a header whose name is not UTF-8, and aiokafka cannot get past it."""
        records, size = [], 0
        for record in self.app.inputs.records(self.app.processor, *place, start):
            records.append(record)
            if (size := size + weight(record)) > BUFFER_BYTES:
                break
        end = records[-1].offset + 1
        return Batch(start, end, records, end)


def _records(topic: str, fetched: Iterable[Any]) -> list[Record]:
    return [
        Record(topic, it.offset, it.timestamp, it.value, dict(it.headers).get(HEADER), {})
        for it in fetched
    ]


class _Consumer(driver.Consumer):
    """Leaves fetching and seeking to the agent's stream."""

    logger = _FAUST_LOG

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: object) -> None:
        pass

    async def perform_seek(self) -> None:
        pass

    async def verify_all_partitions_active(self) -> None:
        pass


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Tables(TableManager):
    logger = _FAUST_LOG

    async def on_start(self) -> None:
        """Faust would first wait a second, for tables that are declared late."""
        await self._update_channels()
        await self.recovery.start()


class _BatchStream(faust.Stream[Any]):
    async def batches(
        self, wanted: Callable[[], dict[Place, int]]
    ) -> AsyncIterator[dict[Place, Batch | None]]:
        """Whole fetches, since Faust takes longer to pass on an event than an engine needs."""
        thread: _ConsumerThread = self.app.consumer._thread  # type: ignore[attr-defined]
        while True:
            fetch = asyncio.run_coroutine_threadsafe(thread.fetch(wanted()), thread.thread_loop)
            if batches := await asyncio.wrap_future(fetch):
                yield batches


class App(faust.App):
    """Create it inside the event loop that is to run it."""

    logger = _FAUST_LOG

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False

    def __init__(
        self, inputs: Log, processor: Processor, host: Host, *, mock: bool = False
    ) -> None:
        connection = inputs.connection
        super().__init__(
            connection.topic(processor.name),
            broker=[f"kafka://{address.strip()}" for address in connection.broker.split(",")],
            broker_check_crcs=not mock,  # its transaction markers have none
            broker_credentials=_credentials(connection),
            broker_session_timeout=SESSION,
            broker_heartbeat_interval=HEARTBEAT,
            broker_rebalance_timeout=2 * SESSION,
            broker_request_timeout=3 * SESSION,
            consumer_auto_offset_reset="none",
            Stream=_BatchStream,
            TableManager=_Tables,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.inputs = inputs
        self.processor = processor
        self._host = host
        topics = self.topic(*map(connection.topic, processor.inputs), acks=False)

        @self.agent(topics, name=processor.name)
        async def take(stream: Any) -> None:
            try:
                async for batches in stream.batches(host.wanted):
                    for place, batch in batches.items():
                        host.deliver(place, batch)
            except KafkaError as error:
                host.fail(BrokerError(f"could not read the inputs: {error}"))
            except Exception as error:  # Faust would restart the agent and hide the fault
                host.fail(error)

    @property
    def connected(self) -> bool:
        """Whether the group's coordinator can be reached."""
        consumer = self.consumer._thread._consumer  # type: ignore[attr-defined]
        return bool(consumer._coordinator.coordinator_id is not None)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    async def on_first_start(self) -> None:
        """Faust would create folders for tables on disk."""

    async def _on_partitions_revoked(self, revoked: set[Any]) -> None:
        self._host.rebalancing()
        await super()._on_partitions_revoked(revoked)

    async def _on_partitions_assigned(self, assigned: set[Any], generation_id: int = 0) -> None:
        await super()._on_partitions_assigned(assigned, generation_id)
        self._host.assign({place.partition for place in assigned})


class LogEnds:
    """Where the leaders' logs end, past records that are stamped but not yet replicated.

    A consumer is told the high watermark, which can trail by seconds while a broker is away.
    A request in the name of a replica, even of one that does not exist, is told the true end.
    """

    _NO_SUCH_REPLICA = 2**31 - 1
    _LATEST = -1

    def __init__(self, connection: Connection, processor: Processor) -> None:
        self._topics = {connection.topic(name): name for name in processor.inputs}
        self._client = AIOKafkaClient(
            bootstrap_servers=[address.strip() for address in connection.broker.split(",")],
            request_timeout_ms=5000,
            **driver.credentials_to_aiokafka_auth(_credentials(connection)),
        )
        self._connecting = asyncio.Lock()
        self._unsent: dict[int | None, tuple[set[TopicPartition], asyncio.Task[Any]]] = {}

    async def __call__(self, partition: int) -> dict[str, int]:
        """By input topic."""
        try:
            async with self._connecting:
                if self._client._sync_task is None:
                    await self._client.bootstrap()
                    await self._client.set_topics(self._topics)
            places = [TopicPartition(topic, partition) for topic in self._topics]
            ends = await asyncio.gather(*map(self._end, places))
        except KafkaError as error:
            self._client.force_metadata_update()
            raise Interrupted(f"could not look up the ends of the inputs: {error}") from None
        return dict(zip(self._topics.values(), ends, strict=True))

    async def _end(self, place: TopicPartition) -> int:
        """Those who ask one leader at the same moment share a request, but not their errors."""
        leader = self._client.cluster.leader_for_partition(place)
        if leader not in self._unsent:
            self._unsent[leader] = set(), asyncio.create_task(self._ask(leader))
        places, answer = self._unsent[leader]
        places.add(place)
        error, end = (await asyncio.shield(answer))[place]
        if error:
            raise for_code(error)(place.topic)
        return int(end)

    async def _ask(self, leader: int | None) -> dict[TopicPartition, tuple[int, int]]:
        topics = defaultdict(list)
        for topic, partition in self._unsent.pop(leader)[0]:
            topics[topic].append((partition, self._LATEST))
        request = OffsetRequest(self._NO_SUCH_REPLICA, 0, list(topics.items()))
        return {
            TopicPartition(topic, partition): (error, end)
            for topic, partitions in (await self._client.send(leader, request)).topics
            for partition, error, _, end in partitions
        }


def _credentials(connection: Connection) -> Any:
    context = None
    if connection.encrypted:
        context = ssl.create_default_context(cafile=connection.tls_ca)
        if connection.tls_certificate:
            context.load_cert_chain(
                connection.tls_certificate, connection.tls_key, connection.tls_key_password
            )
    if not connection.sasl_username:
        return context
    return faust.SASLCredentials(
        username=connection.sasl_username,
        password=connection.sasl_password,
        mechanism=connection.sasl_mechanism,
        ssl_context=context,
    )
