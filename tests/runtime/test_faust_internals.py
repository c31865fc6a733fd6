"""Fails when an upgrade changes anything that `faust_app` leans on. Read that file again then."""

import hashlib
import inspect

import faust
import pytest
from aiokafka import AIOKafkaClient, AIOKafkaConsumer
from aiokafka.consumer.fetcher import Fetcher, FetchResult
from aiokafka.consumer.subscription_state import Assignment, TopicPartitionState
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from faust.transport import consumer
from faust.transport.drivers import aiokafka as driver
from mode.utils.collections import ManagedUserDict

READ = [
    (faust.App._new_transport, "42db5313"),
    (faust.App.on_first_start, "ec655d9c"),
    (faust.App._on_partitions_revoked, "d5c895bb"),
    (faust.App._on_partitions_assigned, "de932b79"),
    (TableManager, "f6eed128"),
    (Recovery._resume_streams, "d986a671"),
    (consumer.Fetcher, "c922e4ab"),
    (consumer.Consumer.force_commit, "cc094614"),
    (driver.Consumer, "959f899e"),
    (driver.AIOKafkaConsumerThread._create_worker_consumer, "c2701bfc"),
    (ManagedUserDict, "18b1303f"),
    (AIOKafkaClient.bootstrap, "198943b0"),
    (AIOKafkaConsumer.start, "2f1ba704"),
    (AIOKafkaConsumer.getmany, "bc6d248e"),
    (Fetcher, "2b011d91"),
    (FetchResult, "d7db13f0"),
    (Assignment, "ce685954"),
    (TopicPartitionState, "2b83334a"),
]


def fingerprint(code):
    return hashlib.sha256(inspect.getsource(code).encode()).hexdigest()[:8]


@pytest.mark.parametrize(("code", "known"), READ, ids=[code.__qualname__ for code, _ in READ])
def test_the_code_is_as_it_was_read(code, known):
    assert fingerprint(code) == known
