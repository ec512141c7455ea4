"""Conversations that send their whole history with each call, and share nothing with each other."""

import random
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from fleet import Bench, Case, Model, Result, Turn


class Growing(Bench):
    class Params(BaseModel):
        conversations: int
        calls: int = 2
        turn_bytes: int = 20
        image_bytes: int = 0
        """Of noise, which cannot be compressed, in the first message."""

    def cases(self) -> Iterator[Case]:
        return (Case(str(number)) for number in range(self.params.conversations))

    async def play(self, case: Case, model: Model) -> Result:
        chance = random.Random(case.id)
        messages: list[dict[str, Any]] = []
        turns = []
        for call in range(1, self.params.calls + 1):
            text = chance.randbytes(self.params.turn_bytes // 2).hex()
            if call == self.params.calls:
                text += f" Goodbye from {case.id}."  # the server books this as the end
            content: Any = text
            if call == 1 and self.params.image_bytes:
                content = [{"type": "text", "text": text}, self._image(chance)]
            messages.append({"role": "user", "content": content})
            reply = await model.chat(messages)
            messages.append(reply.message)
            turns += [Turn("user", text), Turn("assistant", reply.text)]
        return Result(turns, "answered")

    def _image(self, chance: random.Random) -> dict[str, Any]:
        data = b64encode(chance.randbytes(self.params.image_bytes)).decode()
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
