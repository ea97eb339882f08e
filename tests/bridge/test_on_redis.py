from tests.bridge.crossing import TestCalls
from tests.bridge.moving import TestMoving, TestRehearsal
from tests.bridge.stranding import TestStranding

__all__ = ["TestCalls", "TestMoving", "TestRehearsal", "TestStranding"]
