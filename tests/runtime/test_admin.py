import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    ResourceType,
)

from streams.connection import Connection
from streams.errors import BrokerError, InputError
from streams.limits import RECORD_BYTES
from streams.runtime.admin import (
    _setting_faults,
    admin_client,
    check_topics,
    create_topics,
)
from streams.topics import MARKET, RECONCILER
from tests.kafka_fixtures import fresh_prefix
from tests.runtime.secure_kafka import eventually


def alter(connection, changes):
    resources = [
        ConfigResource(
            ResourceType.TOPIC,
            connection.topic(topic),
            incremental_configs=[
                ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
            ],
        )
        for topic, setting, value in changes
    ]
    admin = admin_client(connection)
    for future in admin.incremental_alter_configs(resources).values():
        future.result()


def assert_refused(connection, processor, *faults):
    def refused():
        with pytest.raises(BrokerError) as refusal:
            check_topics(connection, processor)
        for fault in faults:
            assert fault in str(refusal.value)

    eventually(refused, (AssertionError, pytest.fail.Exception))


def test_new_topics_pass_and_creating_them_again_changes_nothing(connection):
    create_topics(connection)
    assert check_topics(connection, MARKET) == check_topics(connection, RECONCILER) == 2
    with pytest.raises(InputError, match="have 2 partitions, not 3"):
        create_topics(connection, partitions=3)


def test_missing_topics_are_named_with_the_remedy(kafka):
    with pytest.raises(BrokerError, match=r"missing topics: test-.*`streams apply`"):
        check_topics(Connection(kafka, fresh_prefix()), MARKET)


def test_a_deleted_topic_comes_back_like_the_others(connection):
    admin, topic = admin_client(connection), connection.topic("market-state")
    admin.delete_topics([topic])[topic].result()
    assert_refused(connection, MARKET, f"missing topics: {topic};")
    create_topics(connection)
    assert check_topics(connection, MARKET) == 2


def test_more_replicas_than_brokers_is_explained(kafka):
    with pytest.raises(BrokerError, match=r"could not create .*replication factor"):
        create_topics(Connection(kafka, fresh_prefix()), replication=9)


def test_every_unsafe_setting_is_named_at_once(connection):
    unsafe = [
        ("forecasts", "message.timestamp.type", "CreateTime"),
        ("outcomes", "retention.ms", "604800000"),
        ("markets", "compression.type", "producer"),
        ("market-journal", "retention.bytes", "1000000"),
        ("market-state", "cleanup.policy", "compact,delete"),
        ("combined-forecasts", "cleanup.policy", "compact"),
        ("rewards", "unclean.leader.election.enable", "true"),
        ("rounds", "max.message.bytes", "1000000"),
    ]
    alter(connection, unsafe)
    faults = [f"{connection.topic(t)}: {setting} is {value} and" for t, setting, value in unsafe]
    assert_refused(connection, MARKET, *faults)
    assert check_topics(connection, RECONCILER) == 2


def test_receipts_may_expire(connection):
    alter(connection, [("receipts", "retention.ms", "604800000")])
    assert check_topics(connection, MARKET) == 2


def test_unequal_partition_counts_are_refused(connection):
    admin, topic = admin_client(connection), connection.topic("observations")
    admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    assert_refused(connection, RECONCILER, f"{topic}: has 3 partitions and must have 2")


def test_the_size_limit_applies_to_a_record_as_unpacked(connection):
    settings = {"compression.type": "zstd", "message.max.bytes": 2 * RECORD_BYTES}
    producer, errors = Producer(connection.config() | settings), []
    producer.produce(
        connection.topic("forecasts"),
        bytes(RECORD_BYTES + 1),
        on_delivery=lambda error, _: errors.append(error),
    )
    producer.flush(60)
    assert [error.code() for error in errors] == [KafkaError.MSG_SIZE_TOO_LARGE]


def test_a_replicated_topic_must_have_a_write_on_two_brokers():
    settings = {"min.insync.replicas": "1", "max.message.bytes": str(RECORD_BYTES)}
    assert list(_setting_faults(settings, (), replicas=1)) == []
    [fault] = _setting_faults(settings, (), replicas=3)
    assert fault.startswith("min.insync.replicas is 1 and must be at least 2")
