"""The faults. Each is a generator: it does its harm, yields how many seconds that lasts, and heals."""

from __future__ import annotations

import functools
import random
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from proxy import COMMITTED, Proxy
from world import Node, World

Course = Iterator[float]
# Some freezes and stalls outlast the ten seconds of a lease.
LONG_SECONDS = 12


@dataclass(frozen=True)
class Fault:
    name: str
    part: str  # It does not overlap with another fault in the same part.
    cards: int  # How many times it is in the deck.
    strike: Callable[[World, random.Random], Course]


def victim(world: World, job: str, dice: random.Random) -> Node:
    """Mostly the one at work."""
    active = [node for node in world.nodes[job] if node.is_active()]
    return dice.choice(active if active and dice.random() < 0.8 else world.nodes[job])


def kill(job: str, world: World, dice: random.Random) -> Course:
    node = victim(world, job, dice)
    node.check()
    node.kill()
    yield dice.uniform(0, 1)
    if job == "capture":
        world.prepare_restart()
    node.start()


def freeze(job: str, longest: float, world: World, dice: random.Random) -> Course:
    process = victim(world, job, dice).process
    assert process
    process.send_signal(signal.SIGSTOP)
    yield longest if longest == LONG_SECONDS else dice.uniform(0, longest)
    process.send_signal(signal.SIGCONT)


def stop_database(name: str, how: signal.Signals, world: World, dice: random.Random) -> Course:
    server = world.databases[name]
    assert server.process
    server.process.send_signal(how)
    while (
        server.process.poll() is None
    ):  # A clean shutdown may wait for what another fault holds up.
        yield 0.05
    server.process = None
    yield dice.uniform(0, 1)
    server.start()


def lose_leader(world: World, dice: random.Random) -> Course:
    broker, _ = world.leader()
    broker.stop()
    yield dice.uniform(2, 6)
    broker.launch()
    yield 8


def crash_brokers(world: World, _: random.Random) -> Course:
    for broker, _proxy in world.brokers:
        broker.stop()
    yield 0.5
    for broker, _proxy in world.brokers:
        broker.launch()
    yield 15


def proxy_for(name: str, world: World) -> Proxy:
    return world.leader()[1] if name == "broker" else world.proxies[name]


def cut(name: str, world: World, dice: random.Random) -> Course:
    proxy_for(name, world).cut(dice.randrange(100) if dice.random() < 0.7 else None)
    yield 0


def stall(name: str, longest: float, world: World, dice: random.Random) -> Course:
    proxy = proxy_for(name, world)
    proxy.flowing.clear()
    yield longest if longest == LONG_SECONDS else dice.uniform(0, longest)
    proxy.flowing.set()


def lose_reply(name: str, containing: bytes, world: World, _: random.Random) -> Course:
    proxy_for(name, world).lose_reply(containing)
    yield 0


def fill_disk(world: World, dice: random.Random) -> Course:
    world.full_disk.touch()
    yield dice.uniform(1, 4)
    world.full_disk.unlink()
    # Without room for its WAL, the server gives up for good.
    yield 0.5
    assert world.target.process
    if world.target.process.poll() is not None:
        world.target.process = None
    world.target.start()


def list_faults(has_broker: bool) -> Iterator[Fault]:
    bind = functools.partial
    for job in ("capture", "apply") if has_broker else ("run",):
        yield Fault(f"kill {job}", job, 12, bind(kill, job))
        yield Fault(f"freeze {job}", job, 4, bind(freeze, job, 1.5))
        yield Fault(f"make {job} a zombie", job, 1, bind(freeze, job, LONG_SECONDS))
    for name in ("source", "target"):
        yield Fault(f"crash {name}", name, 3, bind(stop_database, name, signal.SIGQUIT))
        yield Fault(f"restart {name}", name, 2, bind(stop_database, name, signal.SIGINT))
    for name in ("source", "target", "broker") if has_broker else ("source", "target"):
        yield Fault(f"cut {name}", f"{name} cuts", 9, bind(cut, name))
        yield Fault(f"stall {name}", f"{name} link", 3, bind(stall, name, 1.5))
        yield Fault(f"stall {name} for long", f"{name} link", 1, bind(stall, name, LONG_SECONDS))
    yield Fault("cut target after COMMIT", "target cuts", 14, bind(lose_reply, "target", COMMITTED))
    if has_broker:
        yield Fault("lose a broker's reply", "broker cuts", 9, bind(lose_reply, "broker", b"chaos"))
        yield Fault("lose the leader", "brokers", 2, lose_leader)
        yield Fault("crash all brokers", "brokers", 1, crash_brokers)
    yield Fault("fill the target's disk", "target", 3, fill_disk)
