"""Passes messages from a camera's thread to the web clients that listen."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress


class Broadcast[Message]:
    """A listener more than `backlog` messages behind loses the oldest, and blocks no sender."""

    def __init__(self, backlog: int) -> None:
        self._backlog = backlog
        self._listeners: dict[asyncio.Queue[Message | None], asyncio.AbstractEventLoop] = {}
        self._lock = threading.Lock()
        self._closed = False
        # Called with every message, on the sender's thread.
        self.tap: Callable[[Message], object] | None = None

    @property
    def listener_count(self) -> int:
        return len(self._listeners)

    def send(self, message: Message | None) -> None:
        if self.tap and message:
            self.tap(message)
        with self._lock:
            for queue, loop in self._listeners.items():
                with suppress(RuntimeError):  # the server is stopping
                    loop.call_soon_threadsafe(_put_dropping_oldest, queue, message)

    def close(self) -> None:
        self._closed = True
        self.send(None)

    async def listen(self, first: Message | None = None) -> AsyncIterator[Message]:
        queue: asyncio.Queue[Message | None] = asyncio.Queue(self._backlog)
        with self._lock:
            self._listeners[queue] = asyncio.get_running_loop()
        try:
            if first is not None:
                yield first
            while not (self._closed and queue.empty()) and (message := await queue.get()):
                yield message
        finally:
            with self._lock:
                del self._listeners[queue]


def _put_dropping_oldest[Message](
    queue: asyncio.Queue[Message | None], message: Message | None
) -> None:
    if queue.full():
        queue.get_nowait()
    queue.put_nowait(message)
