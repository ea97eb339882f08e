"""A value that holds the same parts many times is refused before it is encoded."""

from collections import OrderedDict
from dataclasses import dataclass

import pytest
from kombu.exceptions import EncodeError

from shim.core.errors import PayloadError
from shim.core.payload import codec, results
from shim.interop import bodies


@dataclass
class Pair:
    left: object
    right: object


def doubled(join, times=60, leaf=1):
    for _ in range(times):
        leaf = join(leaf, leaf)
    return leaf


VAST = {
    "lists": lambda: doubled(lambda a, b: [a, b]),
    "tuples": lambda: doubled(lambda a, b: (a, b), 24, "a" * 1000),
    "maps": lambda: doubled(lambda a, b: {"a": a, "b": b}),
    "a subclass": lambda: doubled(lambda a, b: OrderedDict(a=a, b=b)),
    "dataclasses": lambda: doubled(Pair),
    "wide": lambda: [[0] * 10**5] * 10**5,
    "one text": lambda: [{"text": text} for text in ["a" * 10**6] * 5000],
    "buried": lambda: [*range(1000), doubled(lambda a, b: [a, b], 22, "a" * 1000)],
}


@pytest.mark.parametrize("shape", VAST)
def test_it_is_refused(shape):
    value = VAST[shape]()
    with pytest.raises(PayloadError, match=r"The result cannot be sent.*same parts.*limit"):
        results.success(value)
    with pytest.raises(EncodeError, match=r"same parts.*limit"):
        bodies.encode([[value], {}, {}], "json")


def test_modest_sharing_and_pickles_pass():
    modest = doubled(lambda a, b: [a, b], 13, "a" * 1000)
    assert codec.unpack(codec.pack(modest)) == modest
    assert len(bodies.encode(VAST["lists"](), "pickle")[2]) < 1000


def test_a_value_that_contains_itself_keeps_its_own_error():
    ring = []
    ring += ring, ring
    with pytest.raises(PayloadError, match="contains itself"):
        codec.pack(ring)
