import asyncio
import threading

import pytest

from streams.runtime.turns import turns_for
from streams.topics import PROCESSORS

pytestmark = pytest.mark.parametrize("processor", PROCESSORS.values(), ids=PROCESSORS)


def test_the_loop_goes_on_during_a_long_turn(processor):
    """Or the worker would miss a rebalance, and its successor would start the same long turn."""
    begun, answered, seen = threading.Event(), threading.Event(), []

    def turn():
        begun.set()
        seen.append(answered.wait(30))

    async def run():
        running = asyncio.ensure_future(turns_for(processor)(turn))
        await asyncio.to_thread(begun.wait)
        answered.set()
        await running

    asyncio.run(run())
    assert seen == [True]


def test_a_turn_that_fails_says_so(processor):
    async def run():
        await turns_for(processor)(lambda: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        asyncio.run(run())
