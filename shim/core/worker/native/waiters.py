"""Who waits for a native job: its sender, and the next step of its workflow."""

from typing import NamedTuple

from shim.core.model.effects import Arrive, DropDelay, Effect, Result
from shim.core.payload import codec, results
from shim.core.worker.native import rollback


class Waiters(NamedTuple):
    job_id: str
    keep_result: float | None
    """None if the sender has been told already."""
    member_of: tuple[str, str] | None
    trail: list[rollback.Finished]

    def tell(self, result: bytes) -> list[Effect]:
        """Store the result and pass it on. The last step of a failed workflow starts the rollback."""
        stored = None if self.keep_result is None else Result(self.job_id, result, self.keep_result)
        effects: list[Effect] = [stored] if stored else []
        if self.member_of:
            if result[:1] != results.SUCCEEDED:
                effects.append(DropDelay(self.member_of[0]))
            effects.append(Arrive(*self.member_of, codec.pack([result, list(map(list, self.trail))])))
        elif self.trail and result[:1] != results.SUCCEEDED:
            return rollback.lay_out(self.trail, result, stored)
        return effects

    def pack(self) -> bytes:
        return codec.pack([self.job_id, self.keep_result, self.member_of, list(map(list, self.trail))])

    @classmethod
    def unpack(cls, packed: bytes) -> "Waiters":
        job_id, keep_result, member_of, trail = codec.unpack(packed)
        return cls(job_id, keep_result, member_of, list(map(rollback.Finished._make, trail)))
