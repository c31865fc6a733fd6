"""The `streams` command. Commands import what they need when they run, so `--help` is quick."""

import gc
import sys

import typer

from streams.cli import (
    access,
    apply,
    audit,
    backtest,
    broker,
    demo,
    keygen,
    reconcile,
    send,
    statement,
    worker,
)
from streams.cli.signals import interruptible
from streams.errors import StreamsError

app = typer.Typer(
    help="A forecast market and online forecast reconciliation, on Kafka and Faust.",
    epilog="Start with: streams demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    demo.demo,
    backtest.backtest,
    reconcile.reconcile,
    broker.broker,
    apply.apply,
    worker.worker,
    access.grant,
    keygen.keygen,
    send.send,
    statement.statement,
    audit.audit,
):
    app.command(epilog=sys.modules[_command.__module__].EXAMPLES)(_command)


def main() -> None:
    gc.set_threshold(250_000)  # imports and messages make many objects, and hardly any cycles
    try:
        with interruptible():
            app()
    except StreamsError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # or Python would go through every object once more before it exits
