"""A slow, long link between this network namespace and a new one, made of two TUN devices.

Not every kernel has netem, so the delay, the rate and the losses are applied here, to whole packets.
"""

import collections
import contextlib
import fcntl
import multiprocessing
import os
import random
import select
import struct
import subprocess
import time
from dataclasses import dataclass
from typing import Self

NEAR, FAR = "10.213.0.1", "10.213.0.2"

TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
TUN_WITH_HEADERS = 0x0001 | 0x1000 | 0x4000
# TCP may then hand over 64 KiB at once, which is what lets Python keep up with a gigabit.
CHECKSUMS_AND_SEGMENTS = 0x01 | 0x02
SEGMENT_BYTES, HEADER_BYTES = 1448, 52


@dataclass(frozen=True)
class Shape:
    round_trip: float  # in seconds
    bits_a_second: float = 1e9  # each way
    loss: float = 0  # of the packets

    def __str__(self) -> str:
        return f"{self.bits_a_second / 1e9:g} Gbit/s, {self.round_trip * 1000:g} ms and {self.loss:.2%} loss"


def open_device(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), TUN_WITH_HEADERS))
    fcntl.ioctl(device, TUNSETOFFLOAD, CHECKSUMS_AND_SEGMENTS)
    return device


def carry(source: int, sink: int, shape: Shape) -> None:
    """One way. Like a router, it queues a round trip's worth, and drops what does not fit."""
    # A real link takes no turns with the sites for a core.
    os.nice(-20)
    queue: collections.deque[tuple[float, bytes]] = collections.deque()
    free_at = 0.0
    while True:
        select.select([source], [], [], max(queue[0][0] - time.monotonic(), 0.0005) if queue else None)
        with contextlib.suppress(BlockingIOError):
            while packet := os.read(source, 1 << 17):
                now = time.monotonic()
                if free_at - now > max(shape.round_trip, 0.02) or random.random() < shape.loss:
                    continue
                on_wire = len(packet) + len(packet) // SEGMENT_BYTES * HEADER_BYTES
                free_at = max(free_at, now) + 8 * on_wire / shape.bits_a_second
                queue.append((free_at + shape.round_trip / 2, packet))
        while queue and queue[0][0] <= time.monotonic():
            os.write(sink, queue.popleft()[1])


class Link:
    """Programs that are started after `prefix` are at its far end."""

    def __init__(self, shape: Shape) -> None:
        self.namespace = f"covey-bench-{os.getpid()}"
        self.prefix = ["ip", "netns", "exec", self.namespace]
        self.devices = [open_device("covey-near"), open_device("covey-far")]
        subprocess.run(["ip", "netns", "add", self.namespace], check=True)
        subprocess.run(["ip", "link", "set", "covey-far", "netns", self.namespace], check=True)
        for prefix, name, own, other in ([], "covey-near", NEAR, FAR), (self.prefix, "covey-far", FAR, NEAR):
            subprocess.run([*prefix, "ip", "address", "add", own, "peer", other, "dev", name], check=True)
            subprocess.run([*prefix, "ip", "link", "set", name, "up", "txqueuelen", "10000"], check=True)
        fork = multiprocessing.get_context("fork")
        self.carriers = [
            fork.Process(target=carry, args=(*ends, shape)) for ends in (self.devices, self.devices[::-1])
        ]
        for carrier in self.carriers:
            carrier.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for carrier in self.carriers:
            carrier.kill()
            carrier.join()
        for device in self.devices:
            os.close(device)
        subprocess.run(["ip", "netns", "delete", self.namespace], check=True)

    @staticmethod
    def bytes_carried() -> int:
        """Both ways, with TCP's and TLS's own."""
        with open("/proc/net/dev") as table:
            counts = next(line.split(":")[1].split() for line in table if "covey-near" in line)
        return int(counts[0]) + int(counts[8])
