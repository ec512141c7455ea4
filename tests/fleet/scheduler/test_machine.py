import random
from collections import Counter

import pytest

from fleet.scheduler import Scheduler
from fleet.scheduler import messages as m


def places(**caps):
    return [m.Place(venue, venue, cap) for venue, cap in caps.items()]


def job(name="j", size=1000, venues=None, **settings):
    return m.JobAdded(name, venues or places(a=4), [range(size)], **settings)


def tell(scheduler, *events):
    return [instruction for event in events for instruction in scheduler.handle(event)]


def ready(venue, name="j"):
    return m.SeatReady(m.Seat(name, venue))


def lost(venue, name="j", for_good=False):
    return m.SeatLost(m.Seat(name, venue), for_good)


def starts(instructions):
    return [each for each in instructions if isinstance(each, m.Start)]


class World:
    """Answers the scheduler in a random order, with every kind of trouble for a while."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.scheduler = Scheduler()
        self.now = 0.0
        self.probes, self.shards, self.drained, self.up = [], {}, set(), set()
        self.committed, self.outcomes, self.withdrawn = Counter(), {}, set()
        self.jobs = {name: self._job(name) for name in "xyz"[: self.random.randint(1, 3)]}
        self.unsent = list(self.jobs.values())
        self.poison = {
            (name, item)
            for name, spec in self.jobs.items()
            for run in spec.pending
            for item in run
            if self.random.random() < 0.02
        }

    def _job(self, name):
        draw = self.random
        edges = sorted(draw.sample(range(300), 2 * draw.randint(0, 4)))
        venues = draw.sample("abcde", draw.randint(1, 4))
        return m.JobAdded(
            name,
            [m.Place(v, "shared" if v in "de" else v, draw.randint(1, 16)) for v in venues],
            [range(*pair) for pair in zip(edges[::2], edges[1::2], strict=True)],
            range(0, 300, draw.randint(1, 60)),
            shard_size=draw.randint(1, 50),
            rank=draw.random(),
            patience=1e9,
        )

    def tell(self, event):
        for instruction in self.scheduler.handle(event):
            match instruction:
                case m.Probe(seat):
                    assert seat not in self.probes
                    self.probes.append(seat)
                case m.Start(shard, seat, items):
                    assert seat in self.up
                    assert seat.job not in self.withdrawn
                    assert 0 < len(items) <= self.jobs[seat.job].shard_size
                    held = {
                        i for s in self.shards.values() if s.seat.job == seat.job for i in s.items
                    }
                    assert held.isdisjoint(items), "one conversation is racing on two venues"
                    self.shards[shard] = instruction
                case m.Finish(name, outcome):
                    assert name not in self.outcomes
                    assert all(start.seat.job != name for start in self.shards.values())
                    self.outcomes[name] = outcome

    def step(self, trouble):
        draw = self.random
        match draw.choice(["add", "probe", "drain", "end", "end", "lose", "withdraw", "tick"]):
            case "add" if self.unsent:
                self.tell(self.unsent.pop())
            case "probe" if self.probes:
                seat = self.probes.pop(draw.randrange(len(self.probes)))
                if trouble and draw.random() < 0.3:
                    return self.tell(m.SeatLost(seat))
                self.up.add(seat)
                self.tell(m.SeatReady(seat))
            case "drain" if self.shards:
                self.tell(m.ShardDrained(draw.choice(list(self.shards))))
            case "end" if self.shards:
                self._end(self.shards[draw.choice(list(self.shards))], trouble)
            case "lose" if trouble and self.up and draw.random() < 0.3:
                seat = draw.choice(sorted(self.up))
                self.up.remove(seat)
                self.tell(m.SeatLost(seat))
            case "withdraw" if trouble and not self.unsent and draw.random() < 0.01:
                self.withdrawn.add(name := draw.choice(list(self.jobs)))
                self.tell(m.JobWithdrawn(name))
            case "tick":
                self.now += 3
                self.tell(m.Tick(self.now))
        return None

    def _end(self, start, trouble):
        del self.shards[start.shard]
        name = start.seat.job
        crashed = any((name, item) in self.poison for item in start.items)
        if crashed:
            finished = start.items if start.last_chance else []
        else:
            keep = self.random.choice([0, 0.5, 1]) if trouble else 1
            finished = [item for item in start.items if self.random.random() < keep]
        self.committed.update((name, item) for item in finished)
        self.tell(m.ShardEnded(start.shard, finished, crashed))


@pytest.mark.parametrize("seed", range(200))
def test_no_conversation_is_lost_or_counted_twice(seed):
    world = World(seed)
    for step in range(100_000):
        world.step(trouble=step < 400)
        if len(world.outcomes) == len(world.jobs):
            break

    assert world.outcomes.keys() == world.jobs.keys()
    assert set(world.committed.values()) <= {1}
    for name, spec in world.jobs.items():
        planned = {item for run in spec.pending for item in run}
        done = {item for of, item in world.committed if of == name}
        assert done <= planned
        assert world.outcomes[name] == ("done" if done == planned else "withdrawn")
        assert done == planned or name in world.withdrawn


def test_a_server_gets_its_next_shard_when_the_last_has_drained():
    scheduler = Scheduler()
    (first,) = starts(tell(scheduler, job(), ready("a")))
    assert tell(scheduler, m.Tick(5)) == []
    (second,) = tell(scheduler, m.ShardDrained(first.shard))
    assert (first.items, second.items) == (list(range(96)), list(range(96, 192)))


def test_shards_hold_whole_units_where_they_fit_and_shrink_near_the_end():
    scheduler = Scheduler()
    (start,) = starts(tell(scheduler, job(unit_starts=range(0, 1000, 40)), ready("a")))
    sizes = []
    while isinstance(start, m.Start):
        sizes.append(len(start.items))
        (start,) = tell(scheduler, m.ShardEnded(start.shard, start.items))
    assert sizes == [80] * 11 + [40, 40, 20, 10, 5, 3, 1, 1]


@pytest.mark.parametrize("seconds", [10, 90])
def test_the_first_venue_waits_for_the_others_but_not_for_ever(seconds):
    scheduler, added = Scheduler(), job(venues=places(a=4, b=4, c=4), gather=seconds)
    assert not starts(tell(scheduler, added, ready("a"), ready("b"), m.Tick(seconds - 1)))
    assert [start.seat.venue for start in tell(scheduler, m.Tick(seconds))] == ["a", "b"]
    assert [start.seat.venue for start in tell(scheduler, ready("c"))] == ["c"]


def test_cells_go_in_order_and_a_later_one_takes_what_earlier_ones_cannot_use():
    scheduler = Scheduler()
    tell(scheduler, job("late", venues=places(a=4, b=4), rank=2), job("early", rank=1))
    given = tell(scheduler, ready("a", "late"), ready("b", "late"), ready("a", "early"))
    assert [start.seat for start in given] == [("late", "b"), ("early", "a")]


def test_a_lost_venues_work_goes_to_an_idle_one_and_it_is_probed_later():
    scheduler = Scheduler()
    (start,) = starts(tell(scheduler, job(size=1, venues=places(a=4, b=4)), ready("a"), ready("b")))
    cancel, moved = tell(scheduler, lost("a"), m.ShardEnded(start.shard))
    assert cancel == m.Cancel(("j", "a"))
    assert (moved.seat.venue, moved.items) == ("b", [0])
    assert tell(scheduler, m.Tick(1)) == [m.Probe(("j", "a"))]


def test_with_no_venue_left_it_waits_out_its_patience():
    scheduler = Scheduler()
    (start,) = starts(tell(scheduler, job(patience=600), ready("a"), m.Tick(100)))
    tell(scheduler, lost("a"), m.ShardEnded(start.shard))
    assert tell(scheduler, m.Tick(699)) == [m.Probe(("j", "a"))]
    assert tell(scheduler, m.Tick(700)) == [m.Finish("j", "stranded")]


@pytest.mark.parametrize(("settings", "for_good"), [({"needs_venue_now": True}, False), ({}, True)])
def test_it_gives_up_at_once_on_a_first_submit_or_with_no_hope(settings, for_good):
    ended = tell(Scheduler(), job(**settings), lost("a", for_good=for_good))
    assert ended[-1] == m.Finish("j", "unreachable")


def test_a_conversation_is_condemned_only_after_crashing_alone_twice():
    scheduler = Scheduler()
    (start,) = starts(tell(scheduler, job(size=4, venues=places(a=16)), ready("a")))
    seen = []
    while isinstance(start, m.Start):
        seen.append((start.items, start.last_chance))
        crashed = 2 in start.items
        finished = start.items if start.last_chance or not crashed else []
        (start,) = tell(scheduler, m.ShardEnded(start.shard, finished, crashed))
    alone = [([0], False), ([1], False), ([2], False), ([2], True), ([3], False)]
    assert seen == [([0, 1, 2, 3], False)] * 2 + alone
