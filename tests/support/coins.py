"""A bench whose true rates are known: it asks a model that samples to flip coins.

Every unit has one of two coins, so half of all units ask the very same things.
"""

from random import Random

from pydantic import BaseModel

from fleet import Bench, Case, Rate, Result

COINS = (0.2, 0.7)
SECOND_CHANCE = 0.3


class Coins(Bench):
    class Params(BaseModel):
        units: int
        mended: bool = False
        """Without it, a fragile case is rejected on heads. With it, tails gets a second chance."""

    measures = {"won": Rate("won")}  # noqa: RUF012
    passes = "heads"

    def cases(self):
        for unit in range(self.params.units):
            coin = Random(unit).choice(COINS)
            for kind in ("fragile", "once", "twice"):
                yield Case(f"u{unit}-{kind}", f"u{unit}", {"kind": kind}, coin)

    async def play(self, case, model):
        async def flip(chance):
            return (await model.chat([{"role": "user", "content": str(chance)}])).text == "heads"

        heads = won = await flip(case.data)
        again = case.dials["kind"] == "twice" and await flip(case.data)
        if self.params.mended:
            won = heads or await flip(SECOND_CHANCE)
        elif heads and case.dials["kind"] == "fragile":
            await flip("[[overflow]]")
        return Result([], "flipped", {"heads": heads, "both": heads and again, "won": won})
