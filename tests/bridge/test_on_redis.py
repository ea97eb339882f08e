from tests.bridge.crossing import TestCalls
from tests.bridge.moving import TestMoving, TestRehearsal

__all__ = ["TestCalls", "TestMoving", "TestRehearsal"]
