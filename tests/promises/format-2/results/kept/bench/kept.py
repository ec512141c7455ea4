"""The bench of a results folder that every later fleet must open and resume."""

from fleet import Bench, Case, Rate, Result, Turn

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 3000}}


class Kept(Bench):
    measures = {"even": Rate("outcome = 'even'"), "long_even": Rate("outcome = 'even'", of="long")}
    levels = {"size": ["small", 2]}
    views = {"echoes": "SELECT cell, case_id, trial, record->>'echo' AS echo FROM conversations"}
    passes = "outcome = 'even'"

    def cases(self):
        for n in range(self.params["cases"]):
            yield Case(f"k{n}", f"u{n // 2}", {"size": 2 if n % 2 else "small"}, {"n": n})

    async def play(self, case, model):
        n = case.data["n"]
        question = "[[overflow]]" if n == 1 else f"Say {n}."
        for look in range(3 if n == 0 else 0):
            content = [{"type": "text", "text": f"Look {look}, café."}, IMAGE]
            await model.chat([{"role": "user", "content": content}])
        reply = await model.chat([{"role": "user", "content": question}])
        turns = [Turn("user", question), Turn("assistant", reply.text)]
        outcome = "odd" if n % 2 else "even"
        return Result(turns, outcome, {"long": n > 3}, f"{n} is {outcome}", {"echo": reply.text})
