from fleet.store import ledger
from workers.usage import Usage


def test_a_torn_line_of_the_ledger_spoils_neither_the_one_before_nor_the_next(tmp_path):
    path = tmp_path / "a.jsonl"
    ledger.append(path, ledger.Entry(venue="a", usage=Usage(requests=1)))
    ledger.append(path, ledger.Entry(venue="a", usage=Usage(requests=2)))
    path.write_bytes(path.read_bytes()[:-20])
    assert ledger.total_usage(ledger.read([path])).requests == 1

    ledger.append(path, ledger.Entry(venue="a", usage=Usage(requests=3)))
    assert ledger.total_usage(ledger.read([path])).requests == 3


def test_minutes_count_overlapping_stays_once_and_pauses_not_at_all():
    spans = [(60, 180), (120, 240), (130, 140), (600, 660)]
    entries = [ledger.Entry(venue="a", played_from=a, played_until=b) for a, b in spans]
    assert ledger.minutes(entries) == 4


def test_a_long_session_keeps_a_short_file_whose_last_line_is_its_total(tmp_path):
    path = tmp_path / "a.jsonl"
    for requests in range(1000):
        entry = ledger.Entry(venue="a", usage=Usage(requests=requests), granted_usd=3)
        ledger.append(path, entry)
        assert ledger.read([path]) == [entry]
    assert path.stat().st_size < ledger.LONGEST_BYTES + 1000
