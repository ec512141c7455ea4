"""The bench with which `fleet check` gets a real tool call from a model, and answers it.

This file travels to the nodes alone, so it imports nothing of the head's.
"""

from __future__ import annotations

from workers.bench import Bench, Case, ChatOptions, Message, Model, Result

ASKED, REQUIRED = "asked", "required"
"""Its cases: the call is asked for in words, or with `tool_choice` too."""
QUESTIONS = (
    "What is the weather in Oslo now? Use the get_weather tool.",
    'Call get_weather with the city "Lima". Do not answer in words.',
)
TOOL: Message = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "The city's name."}},
            "required": ["city"],
        },
    },
}
MOST_CALLS = len(QUESTIONS) + 1


class ToolBench(Bench):
    """The call must be the model's own: some servers refuse one that lacks its reasoning."""

    def cases(self) -> list[Case]:
        return [Case(ASKED), Case(REQUIRED)]

    async def play(self, case: Case, model: Model) -> Result:
        options: ChatOptions = {"tool_choice": "required"} if case.id == REQUIRED else {}
        for question in QUESTIONS:
            messages: list[Message] = [{"role": "user", "content": question}]
            reply = await model.chat(messages, tools=[TOOL], **options)
            if reply.tool_calls:
                results = [
                    {"role": "tool", "tool_call_id": call.id, "content": "Cloudy, 12 C."}
                    for call in reply.tool_calls
                ]
                await model.chat([*messages, reply.message, *results], tools=[TOOL])
                return Result([], "called")
        return Result([], "did not call")
