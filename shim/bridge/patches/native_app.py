"""`app.native` in bridged mode."""

import asyncio

from shim.core.interface.queue import DeadLetter
from shim.interop.typed.native_app import NativeApp


class BridgedNativeApp(NativeApp):
    """A replayed dead letter follows its task's route, as any call from this process does."""

    async def replay(self, *letters: DeadLetter) -> int:
        return await asyncio.to_thread(self.replay_sync, *letters)  # Celery's broker is reached by kombu.

    def replay_sync(self, *letters: DeadLetter) -> int:
        from shim.bridge.ops.replay import replay  # A process that only sends never needs it.

        return sum(replay(self.guest.app, letters))
