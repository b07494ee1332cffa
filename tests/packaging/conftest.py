import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


@dataclass
class Environment:
    """A virtual environment that holds the lite wheel, and cannot see the checkout."""

    folder: Path

    def start(self, program, *arguments, env=None):
        variables = {**os.environ, **(env or {}), "PYTHONPATH": ""}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.folder / "bin" / program, *arguments]
        return subprocess.Popen(command, env=variables, encoding="utf-8", **pipes)

    def run(self, program, *arguments, stdin="", env=None, status=0):
        with self.start(program, *arguments, env=env) as process:
            output, errors = process.communicate(stdin)
        assert process.returncode == status, errors
        return output, errors


def install(folder, *arguments):
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, "--only-binary", ":all:", *arguments)
    return Environment(folder)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Built as `make dist` builds them, by package name."""
    folder = tmp_path_factory.mktemp("dist")
    for project in (ROOT, ROOT / "deploy/lite"):
        uv("build", "--wheel", "--out-dir", folder, project)
    return {wheel.name.partition("-")[0]: wheel for wheel in folder.glob("*.whl")}


@pytest.fixture(scope="session")
def lite(wheels, tmp_path_factory):
    """With the pinned dependencies, and with bytecode, as pip leaves it."""
    pinned = ("--constraint", ROOT / "constraints.txt", "--compile-bytecode")
    return install(tmp_path_factory.mktemp("lite"), *pinned, wheels["turnstream_lite"])


@pytest.fixture(scope="session")
def oldest(wheels, tmp_path_factory):
    """With the oldest version that each of its ranges allows."""
    lowest = ("--resolution", "lowest-direct", "--requirement", ROOT / "deploy/lite/pyproject.toml")
    return install(tmp_path_factory.mktemp("oldest"), *lowest, wheels["turnstream_lite"])
