def test_each_argument_is_a_line(turnstream):
    result = turnstream("clean", "um, I I want a refund", "呃，我想退货")
    assert result.stdout == "I want a refund\n我想退货\n"


def test_lines_stay_aligned_however_the_file_was_saved(turnstream):
    result = turnstream("clean", stdin="\ufeff呃，我想退货\r\n\r\num\r\nI like it".encode())
    assert (result.exit_code, result.stdout) == (0, "我想退货\n\n\nI like it\n")


def test_a_line_that_is_not_utf8_is_reported_and_left_empty(turnstream):
    result = turnstream("clean", stdin="退货\n".encode("gbk") + b"uh yes\n")
    assert (result.exit_code, result.stderr) == (1, "line 1: not UTF-8\n")
    assert result.stdout == "\nyes\n"


def test_the_speech_settings_apply(turnstream):
    def clean(*flags):
        return turnstream("clean", "um send it innit", *flags).stdout.strip()

    assert clean("--filler-words", "innit") == "send it"
    assert clean("--protected-words", "um") == "um send it innit"
    assert clean("--no-clean-speech") == "um send it innit"
