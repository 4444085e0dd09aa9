"""Prints a topic from its start, a line of JSON for each message, through the broker's usual client.

Usage: read_topic.py rabbitmq|rocketmq|pulsar ADDRESS TOPIC. Nothing is acknowledged.
"""

import json
import sys
import time
import uuid
from typing import Any


def show(
    partition: int, key: str | None, headers: dict[str, str], payload: bytes
) -> None:
    print(
        json.dumps([partition, key or None, sorted(headers.items()), payload.hex()]),
        flush=True,
    )


def read_rabbitmq(address: str, queue: str) -> None:
    import pika

    for method, properties, body in (
        pika.BlockingConnection(pika.URLParameters(address)).channel().consume(queue)
    ):
        headers: dict[str, Any] = properties.headers or {}
        headers["routing"] = f"{method.exchange}/{method.routing_key}"
        headers["properties"] = (
            f"{properties.content_type} {properties.delivery_mode} {properties.priority}"
        )
        show(0, headers.pop("canal.key", None), headers, body)


def read_pulsar(address: str, topic: str) -> None:
    import pulsar

    client = pulsar.Client(
        address, logger=pulsar.FileLogger(pulsar.LoggerLevel.Error, "/dev/stderr")
    )
    consumer = client.subscribe(
        topic, uuid.uuid4().hex, initial_position=pulsar.InitialPosition.Earliest
    )
    while True:
        message = consumer.receive()
        partition = message.topic_name().partition("-partition-")[2]
        show(
            int(partition or 0),
            message.partition_key(),
            message.properties(),
            message.data(),
        )


def read_rocketmq(address: str, topic: str) -> None:
    from rocketmq.client import PullConsumer
    from rocketmq.exceptions import RocketMQException

    consumer = PullConsumer("reader")
    consumer.set_namesrv_addr(address)
    consumer.start()
    while True:
        try:
            for message in consumer.pull(topic):
                headers = {
                    name: message.get_property(name).decode()
                    for name in ["TAGS", "canal.id"]
                }
                show(message.queue_id, message.keys.decode(), headers, message.body)
        except RocketMQException as error:
            # The topic comes with its first message.
            print(error, file=sys.stderr)
            time.sleep(0.2)
        time.sleep(0.05)


if __name__ == "__main__":
    {"rabbitmq": read_rabbitmq, "rocketmq": read_rocketmq, "pulsar": read_pulsar}[
        sys.argv[1]
    ](*sys.argv[2:4])
