from devtools.speech import Sample, Tally, deletion_pairs, fluent_turns, score, tally


def test_surplus_that_stays_and_words_that_go_are_counted_apart():
    sample = Sample("Um, I I want 退退货", "I want 退货", "g")
    result = tally(sample, "I I 退货!")
    assert result == Tally(3, 1, 4, 1, 0, 0)
    assert str(result) == "66.7% removed, 25.00% damage"


def test_any_deletion_from_fluent_text_is_damage():
    chat = {
        "id": "c",
        "turns": [{"id": 1, "content": "code 20 20"}, {"id": 2, "content": "thanks"}],
        "entities": [{"turn": 1, "value": "20 20"}],
    }
    result = score(fluent_turns([chat]), lambda text: text.replace("20 20", "20"))
    assert str(result) == "25.000% deleted, 1 of 1 values changed"


def test_a_pair_that_needs_rewriting_is_left_out():
    pairs = [{"spoken": "uh go home", "clean": "Go home."}, {"spoken": "gonna", "clean": "going"}]
    assert [sample.spoken for sample in deletion_pairs(pairs)] == ["uh go home"]
