import pytest
from hypothesis import given
from hypothesis import strategies as st

from workers.providers.markup import leading_reasoning, unopened_reasoning, unparsed_call


def split(text):
    return leading_reasoning(text) or unopened_reasoning(text)


@pytest.mark.parametrize(
    "text",
    [
        "Could be 12 or 52.\n</think>\n\n52",
        "Could be 12 or 52.</think>52",
        "Could be 12 or 52. </think>\n\n52",
        "Could be 12 or 52.</think> 52",
        "Could be `12` or\n```\n52\n```\n</think>\n52",
        "Could be 12, as an open ``` shows.\n</think>\n\n52",
        "[THINK]Could be 12.[/THINK]52",
        "Could be 12.[/THINK]52",
        "\n<think>Could be 12.</think>\n\n52",
        "<|channel>thought\nCould be 12.<channel|>52",
    ],
)
def test_reasoning_in_the_text_is_split_off(text):
    answer, reasoning = split(text)
    assert answer == "52"
    assert "Could be" in reasoning


@pytest.mark.parametrize(
    "text",
    [
        "Strip it like this:\n```python\ntext.split('</think>')[-1]\n```\nThat is all.",
        "The output is:\n```\nhmm\n</think>\n\n52\n```",
        "The tag `</think>` closes it.",
        "It ends with </think> and then answers.",
        'It ends with "</think>".',
        "It looks like this: <think>hmm</think>52",
        "Here is one:\n<think>\nhmm\n</think>\n\n52",
        '{"sample": "hmm</think>52"}',
    ],
)
def test_a_reply_that_mentions_the_tags_is_left_whole(text):
    assert split(text) is None


@given(st.text(alphabet="ab .\n", max_size=30), st.text(alphabet="ab .\n`</>think", max_size=30))
def test_the_answer_after_the_first_closing_tag_is_kept_whole(reasoning, rest):
    answer = f"A{rest}</think>"
    assert split(f"{reasoning}\n</think>\n\n{answer}") == (answer, f"{reasoning}\n")


@pytest.mark.parametrize(
    ("text", "before"),
    [
        ('One moment.\n<tool_call>\n{"name": "look", "arguments": {', "One moment."),
        ("<|tool_call>call:look{id:", ""),
        ("call:look{id:7", ""),
        ("[TOOL_CALLS]look{", ""),
        ("Write a `<tool_call>` tag.", None),
        ("The <tool_call> tag opens a call.", None),
        ('```\n<tool_call>{"name": "look"}\n```', None),
    ],
)
def test_a_call_left_in_the_text_is_found_but_a_mention_is_not(text, before):
    found = unparsed_call(text)
    assert (found and found.answer) == before
