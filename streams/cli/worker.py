"""`streams worker`."""

import gc
import logging
import os
import sys
from typing import Annotated, Literal

import typer

from streams.cli.options import BROKER, PREFIX, Broker, Prefix, connect
from streams.errors import StreamsError

EXAMPLES = """\b
Examples:
  streams worker market
  streams worker reconciler --broker kafka-1:9092,kafka-2:9092 --metrics-host 0.0.0.0
"""

_METRICS_PORTS = {"market": 9464, "reconciler": 9465}


def worker(
    processor: Annotated[Literal["market", "reconciler"], typer.Argument(help="Which to run.")],
    broker: Broker = BROKER,
    prefix: Prefix = PREFIX,
    metrics_host: Annotated[
        str, typer.Option(envvar="STREAMS_METRICS_HOST", help="Serves /metrics, /healthz, /readyz.")
    ] = "127.0.0.1",
    metrics_port: Annotated[
        int | None,
        typer.Option(
            envvar="STREAMS_METRICS_PORT",
            help="0 takes any free port.  [default: 9464 for market, 9465 for reconciler]",
        ),
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(envvar="STREAMS_LOG_LEVEL", case_sensitive=False),
    ] = "info",
    mock: Annotated[bool, typer.Option(hidden=True, help="For the demo's cluster.")] = False,
) -> None:
    """Run the market or the reconciler, until SIGTERM or Ctrl-C.

    Start more workers of a kind to share its partitions among them.
    """
    from threadpoolctl import threadpool_limits

    from streams.engine import machine_type
    from streams.runtime.logs import configure_logging
    from streams.runtime.metrics import Metrics, serve
    from streams.runtime.worker import run_worker
    from streams.topics import PROCESSORS

    kind, connection = PROCESSORS[processor], connect(broker, prefix)
    machine_type(kind)  # loads the BLAS libraries, which must be there to be limited
    threadpool_limits(1)  # more threads would change the last bits of results, and gain nothing
    gc.freeze()  # or a collection would stop the worker to go through all that was imported
    connection.check()
    configure_logging(log_level)
    logger, metrics = logging.getLogger(__name__), Metrics(kind)
    port = _METRICS_PORTS[processor] if metrics_port is None else metrics_port
    with serve(metrics, metrics_host, port) as port:
        logger.info("starting", extra={"processor": processor, "metrics_port": port})
        code = 1
        try:
            run_worker(connection, kind, metrics, mock)
            code = 0
        except StreamsError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
        except Exception:
            logger.exception("failed")
    os._exit(code)  # a plain exit would wait for threads that wait for an absent broker
