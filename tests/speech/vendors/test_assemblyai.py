from tests.speech.vendors.support import assembly, outline, records


def test_a_formatted_turn_replaces_the_raw_one_for_good():
    raw = assembly("book it", ended=True)
    events = [
        {"type": "Begin", "id": "a1"},
        assembly(""),
        assembly("", heard="book"),
        raw,
        assembly("Book it.", ended=True, formatted=True),
        raw,
        {"type": "SpeakerRevision"},
        {"type": "Termination"},
    ]
    sent = records("assemblyai", events)
    assert outline(sent) == [(0, "book", ""), (0, "book it", "end"), (0, "Book it.", "end")]
    assert (sent[-1]["voice"]["start_ms"], sent[-1]["voice"]["end_ms"]) == (1200, 1750)
