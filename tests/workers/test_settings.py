import pytest

from workers.settings import Venue


@pytest.mark.parametrize(
    ("url", "base"),
    [
        ("http://localhost:1", "http://localhost:1/v1"),
        ("http://localhost:1/v1/", "http://localhost:1/v1"),
        ("http://localhost:1/v1/messages", "http://localhost:1/v1"),
        ("http://localhost:1/team/chat/completions", "http://localhost:1/team"),
        ("http://localhost:1/v1beta/openai?region=a", "http://localhost:1/v1beta/openai"),
    ],
)
def test_any_spelling_of_a_url_has_one_base_and_one_cap(url, base):
    def venue(url):
        return Venue(kind="openai", url=url, model="m", concurrency=1)

    assert venue(url).base_url == base
    assert venue(url).server == venue(base.replace("localhost", "127.0.0.1")).server
