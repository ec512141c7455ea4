import random
from collections import Counter
from dataclasses import replace

import pytest

from fleet.scheduler import Scheduler
from fleet.scheduler import messages as m


def venues(name="j", **caps):
    return [m.Assignment(name, venue, venue, cap) for venue, cap in caps.items()]


def job(*assignments, size=1000, **settings):
    return m.JobAdded(assignments[0].job, assignments, [range(size)], **settings)


def tell(scheduler, *events):
    return [instruction for event in events for instruction in scheduler.handle(event)]


def starts(instructions):
    return [each for each in instructions if isinstance(each, m.StartShard)]


def ended(start, finished=(), *, crashed=False):
    """The events that end a shard. A crash makes suspects of all of it."""
    returned = [item for item in start.items if item not in finished]
    suspects = dict.fromkeys(start.items if crashed else (), 1)
    return m.ShardAdvanced(start.shard, finished, returned, suspects), m.ShardEnded(start.shard)


class World:
    """Answers the scheduler in a random order, with every kind of fault for a while."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.scheduler = Scheduler()
        self.now = 0.0
        self.checks, self.shards, self.drained, self.up = [], {}, set(), set()
        self.committed, self.outcomes, self.stopped = Counter(), {}, set()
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
            [
                m.Assignment(name, v, "shared" if v in "de" else v, draw.randint(1, 16))
                for v in venues
            ],
            [range(*pair) for pair in zip(edges[::2], edges[1::2], strict=True)],
            range(0, 300, draw.randint(1, 60)),
            shard_size=draw.randint(1, 50),
            rank=draw.random(),
            patience=1e9,
        )

    def tell(self, event):
        for instruction in self.scheduler.handle(event):
            match instruction:
                case m.CheckVenue(assignment):
                    assert assignment not in self.checks
                    self.checks.append(assignment)
                case m.StartShard(assignment, shard, items):
                    assert assignment in self.up
                    assert assignment.job not in self.stopped
                    assert 0 < len(items) <= self.jobs[assignment.job].shard_size
                    held = {
                        i
                        for s in self.shards.values()
                        if s.assignment.job == assignment.job
                        for i in s.items
                    }
                    assert held.isdisjoint(items), "one conversation is racing on two venues"
                    self.shards[shard] = instruction
                case m.Recall(assignment):
                    assert any(start.assignment is assignment for start in self.shards.values())
                case m.FinishJob(name, outcome):
                    assert name not in self.outcomes
                    assert all(start.assignment.job != name for start in self.shards.values())
                    self.outcomes[name] = outcome

    def step(self, faults):
        draw = self.random
        match draw.choice(["add", "check", "drain", "part", "end", "end", "lose", "stop", "tick"]):
            case "add" if self.unsent:
                self.tell(self.unsent.pop())
            case "check" if self.checks:
                assignment = self.checks.pop(draw.randrange(len(self.checks)))
                if faults and draw.random() < 0.3:
                    return self.tell(m.CheckFailed(assignment, "no"))
                self.up.add(assignment)
                self.tell(m.CheckPassed(assignment))
            case "drain" if self.shards:
                self.tell(m.ShardDrained(draw.choice(list(self.shards))))
            case "part" if self.shards:
                self._advance(self.shards[draw.choice(list(self.shards))])
            case "end" if self.shards:
                self._end(self.shards[draw.choice(list(self.shards))], faults)
            case "lose" if faults and self.up and draw.random() < 0.3:
                assignment = draw.choice(sorted(self.up, key=lambda each: (each.job, each.venue)))
                self.up.remove(assignment)
                self.tell(m.VenueLost(assignment, "no"))
            case "stop" if faults and not self.unsent and draw.random() < 0.01:
                self.stopped.add(name := draw.choice(list(self.jobs)))
                self.tell(m.JobStopped(name, "cancelled"))
            case "tick":
                self.now += 3
                self.tell(m.Tick(self.now))
        return None

    def _advance(self, start):
        name = start.assignment.job
        gone = [
            i for i in start.items if (name, i) not in self.poison and self.random.random() < 0.4
        ]
        finished, returned = gone[::2], gone[1::2]
        self.shards[start.shard] = replace(start, items=[i for i in start.items if i not in gone])
        self.committed.update((name, item) for item in finished)
        self.tell(m.ShardAdvanced(start.shard, finished, returned))

    def _end(self, start, faults):
        del self.shards[start.shard]
        name = start.assignment.job
        crashed = any((name, item) in self.poison for item in start.items)
        if crashed:
            finished = start.items if start.crashes_left == 1 else []
        else:
            keep = self.random.choice([0, 0.5, 1]) if faults else 1
            finished = [item for item in start.items if self.random.random() < keep]
        self.committed.update((name, item) for item in finished)
        for event in ended(start, finished, crashed=crashed):
            self.tell(event)


@pytest.mark.parametrize("seed", range(200))
def test_no_conversation_is_lost_or_counted_twice(seed):
    world = World(seed)
    for step in range(100_000):
        world.step(faults=step < 400)
        if len(world.outcomes) == len(world.jobs):
            break

    assert world.outcomes.keys() == world.jobs.keys()
    assert set(world.committed.values()) <= {1}
    for name, spec in world.jobs.items():
        planned = {item for run in spec.pending for item in run}
        done = {item for of, item in world.committed if of == name}
        assert done <= planned
        assert world.outcomes[name] == ("done" if done == planned else "cancelled")
        assert done == planned or name in world.stopped


def test_a_server_gets_its_next_shard_when_the_last_has_drained():
    scheduler, (a,) = Scheduler(), venues(a=4)
    (first,) = starts(tell(scheduler, job(a), m.CheckPassed(a)))
    assert tell(scheduler, m.Tick(5)) == []
    (second,) = tell(scheduler, m.ShardDrained(first.shard))
    assert (first.items, second.items) == (list(range(96)), list(range(96, 192)))


def test_shards_hold_whole_units_where_they_fit_and_shrink_near_the_end():
    scheduler, (a,) = Scheduler(), venues(a=4)
    (start,) = starts(tell(scheduler, job(a, unit_starts=range(0, 1000, 40)), m.CheckPassed(a)))
    sizes = []
    while isinstance(start, m.StartShard):
        sizes.append(len(start.items))
        (start,) = tell(scheduler, *ended(start, start.items))
    assert sizes == [80] * 11 + [40, 40, 20, 10, 5, 3, 1, 1]


@pytest.mark.parametrize("seconds", [10, 90])
def test_the_first_venue_waits_for_the_others_but_not_for_ever(seconds):
    scheduler, (a, b, c) = Scheduler(), venues(a=4, b=4, c=4)
    early = (
        job(a, b, c, size=200, gather=seconds),
        m.CheckPassed(a),
        m.CheckPassed(b),
        m.Tick(seconds - 1),
    )
    assert not starts(tell(scheduler, *early))
    assert [start.assignment for start in tell(scheduler, m.Tick(seconds))] == [a, b]
    assert [start.assignment for start in tell(scheduler, m.CheckPassed(c))] == [c]


def test_a_large_job_plays_while_it_waits_for_its_other_venues():
    scheduler, (a, b) = Scheduler(), venues(a=4, b=4)
    given = starts(tell(scheduler, job(a, b, size=400), m.CheckPassed(a)))
    while more := starts(tell(scheduler, *ended(given[-1], given[-1].items))):
        given += more
    assert [len(start.items) for start in given] == [96, 96, 96]


def test_cells_go_in_order_and_a_later_one_takes_what_earlier_ones_cannot_use():
    scheduler, late, early = Scheduler(), venues("late", a=4, b=4), venues("early", a=4)
    tell(scheduler, job(*late, rank=2), job(*early, rank=1))
    given = tell(scheduler, *map(m.CheckPassed, late + early))
    assert [start.assignment for start in given] == [late[1], early[0]]


def test_a_lost_venues_work_goes_to_an_idle_one_and_it_is_checked_later():
    scheduler, (a, b) = Scheduler(), venues(a=4, b=4)
    (start,) = starts(tell(scheduler, job(a, b, size=1), m.CheckPassed(a), m.CheckPassed(b)))
    *told, moved = tell(scheduler, m.VenueLost(a, "refused"), m.ShardEnded(start.shard))
    assert told == [m.Announce(a)]
    assert (a.state, a.cause) == ("down", "refused")
    assert (moved.assignment, moved.items) == (b, [0])
    assert tell(scheduler, m.Tick(1)) == [m.CheckVenue(a)]


def test_a_venue_that_is_down_is_announced_once_and_has_one_check_at_a_time():
    scheduler, (a,) = Scheduler(), venues(a=4)
    assert m.Announce(a) in tell(scheduler, job(a), m.CheckFailed(a, "refused"), m.Tick(1))
    assert tell(scheduler, m.VenueLost(a, "its actor ended"), m.Tick(100)) == []
    assert tell(scheduler, m.CheckFailed(a, "still refused"), m.Tick(108)) == [m.CheckVenue(a)]
    assert tell(scheduler, m.CheckPassed(a))[0] == m.Announce(a)
    assert (a.state, a.cause) == ("up", None)


def test_a_venue_that_is_added_later_is_checked_and_then_plays():
    scheduler, (a, b) = Scheduler(), venues(a=4, b=4)
    tell(scheduler, job(a), m.CheckPassed(a))
    assert tell(scheduler, m.VenueAdded(b)) == [m.CheckVenue(b)]
    assert [start.assignment for start in tell(scheduler, m.CheckPassed(b))] == [b]


def test_a_job_of_the_same_name_inherits_no_check():
    scheduler, (old,), (new,) = Scheduler(), venues(a=4), venues(a=4)
    tell(scheduler, job(old), m.CheckFailed(old, "refused"), m.JobStopped("j", "cancelled"))
    assert tell(scheduler, job(new), m.Tick(100)) == [m.CheckVenue(new)]


def test_with_no_venue_left_it_waits_out_its_patience():
    scheduler, (a,) = Scheduler(), venues(a=4)
    (start,) = starts(tell(scheduler, job(a, patience=600), m.CheckPassed(a), m.Tick(100)))
    tell(scheduler, m.VenueLost(a, "refused"), m.ShardEnded(start.shard))
    assert tell(scheduler, m.Tick(699)) == [m.CheckVenue(a)]
    assert tell(scheduler, m.Tick(700)) == [m.FinishJob("j", "stranded")]


@pytest.mark.parametrize(("settings", "permanent"), [({"fail_fast": True}, False), ({}, True)])
def test_it_gives_up_at_once_on_a_first_submit_or_with_no_hope(settings, permanent):
    (a,) = venues(a=4)
    told = tell(Scheduler(), job(a, **settings), m.CheckFailed(a, "refused", permanent))
    assert told[-1] == m.FinishJob("j", "unreachable")


def test_a_conversation_is_given_up_only_after_crashing_alone_twice():
    scheduler, (a,) = Scheduler(), venues(a=16)
    (start,) = starts(tell(scheduler, job(a, size=4), m.CheckPassed(a)))
    seen = []
    while isinstance(start, m.StartShard):
        seen.append((start.items, start.crashes_left))
        crashed = 2 in start.items
        finished = start.items if start.crashes_left == 1 or not crashed else []
        (start,) = tell(scheduler, *ended(start, finished, crashed=crashed))
    alone = [([0], 2), ([1], 2), ([2], 2), ([2], 1), ([3], None)]
    assert seen == [([0, 1, 2, 3], None)] * 2 + alone


@pytest.mark.parametrize(("others", "is_halted"), [({"b": 4}, True), ({}, False)])
def test_conversations_wait_out_an_outage_unless_another_venue_could_play_them(others, is_halted):
    scheduler, (a, *rest) = Scheduler(), venues(a=4, **others)
    tell(scheduler, job(a, *rest), *map(m.CheckPassed, [a, *rest]), m.VenueLost(a, "refused"))
    assert m.HaltShards(a) not in tell(scheduler, m.Tick(9), m.CheckFailed(a, "refused"))
    told = tell(scheduler, m.Tick(11), m.CheckFailed(a, "refused"))
    assert (m.HaltShards(a) in told) == is_halted


def test_a_venue_with_nothing_left_is_given_what_another_has_not_begun():
    scheduler, (a, b) = Scheduler(), venues(a=1, b=1)
    slow, start = starts(tell(scheduler, job(a, b, size=40), m.CheckPassed(a), m.CheckPassed(b)))
    while isinstance(start, m.StartShard):
        (start,) = tell(scheduler, *ended(start, start.items))
    assert start == m.Recall(a)
    (moved,) = tell(scheduler, m.ShardAdvanced(slow.shard, returned=slow.items[1:]))
    assert (moved.assignment, moved.items[0]) == (b, slow.items[1])


def test_only_the_first_jobs_in_a_queue_are_checked():
    scheduler, queue = Scheduler(), [venues(str(n), a=4)[0] for n in range(30)]
    told = tell(scheduler, *(job(each, rank=rank) for rank, each in enumerate(queue)))
    assert told == [m.CheckVenue(each) for each in queue[:3]]
    assert m.CheckVenue(queue[3]) in tell(scheduler, m.JobStopped("0", "cancelled"))
