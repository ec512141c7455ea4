import asyncio
import threading

from workers.bench import Bench, Case, Reply, Result
from workers.conversation import play
from workers.harness import threads
from workers.records import Completion

CONVERSATIONS = 8


class Asking(Bench):
    def cases(self):
        return [Case(str(number)) for number in range(CONVERSATIONS)]

    def play(self, case, model):
        return Result([], model.chat([]).text)


async def test_threads_start_and_get_a_burst_of_replies_in_separate_turns_of_the_loop(monkeypatch):
    turn, started, replied = 0, [], []
    all_have_asked = asyncio.Barrier(CONVERSATIONS)

    async def complete(request, trial):
        await all_have_asked.wait()
        return Completion(Reply("hi"))

    def start(thread, real=threading.Thread.start):
        started.append(turn)
        real(thread)

    async def ask(model, request, real=threads._ClosableModel.ask):
        completion = await real(model, request)
        replied.append(turn)
        return completion

    monkeypatch.setattr(threading.Thread, "start", start)
    monkeypatch.setattr(threads._ClosableModel, "ask", ask)
    playing = asyncio.gather(*(play(Asking(), case, 0, complete) for case in Asking().cases()))
    while not playing.done():
        turn += 1
        await asyncio.sleep(0)

    assert [each.outcome for each in playing.result()] == ["hi"] * CONVERSATIONS
    assert len(set(started)) == len(set(replied)) == CONVERSATIONS
