import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.servers import free_port


def test_the_demo_shows_the_main_job_and_leaves_nothing_behind(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    # The servers that the settings name are not the demo's to use. Nothing listens on this port.
    Path("turnstream.toml").write_text(f'kafka_brokers = "127.0.0.1:{free_port()}"')
    env = {**os.environ, "TMPDIR": str(scratch), "COLUMNS": "100"}
    command = [sys.executable, "-m", "pipeline", "demo"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env)
    assert done.returncode == 0, done.stderr
    shown = done.stdout
    assert int(re.search(r"(\d+) rounds", shown)[1]) >= 30
    assert "✓ Order QX-70418" in shown
    assert re.search(r"→ +好的，谢谢。", shown)
    assert "Pinned: 4820206177" in shown
    figures = re.search(r"support-chat-\w+ +69 +([\d,]+) +([\d,]+)", shown).groups()
    history, sent = (int(figure.replace(",", "")) for figure in figures)
    assert sent <= 1000 < history / 2
    assert not list(scratch.glob("*-turnstream"))
    running = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert not [line for line in running if str(scratch) in line]
