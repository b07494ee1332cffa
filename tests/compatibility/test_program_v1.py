"""A program written from the first release's docs still runs."""

import os
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "v1" / "program.py"
CHECKOUT = Path(__file__).parents[2]


def test_a_program_that_uses_every_documented_name_runs(stack, pipeline, tmp_path):
    variables = {
        "PYTHONPATH": str(CHECKOUT),
        "TURNSTREAM_NAMESPACE": pipeline.namespace,
        "TURNSTREAM_KAFKA_BROKERS": pipeline.kafka_brokers,
        "TURNSTREAM_REDIS_URL": f"redis://127.0.0.1:{stack.redis.port}",
        "TURNSTREAM_DATA_DIR": str(pipeline.data_dir),
        "TURNSTREAM_HTTP_PORT": str(pipeline.http_port),
    }
    command = [sys.executable, PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
