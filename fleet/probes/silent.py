"""The bench of a roll call. Nodes get a copy of this file, as of any bench."""

from workers.bench import Bench, Case, Model, Result


class Silent(Bench):
    """Asks nothing: to be let in at all, a venue gives its identity and a real completion."""

    def cases(self) -> list[Case]:
        return [Case("present")]

    async def play(self, case: Case, model: Model) -> Result:
        return Result([], "present")
