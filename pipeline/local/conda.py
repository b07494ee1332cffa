"""`python -m pipeline.local.conda PREFIX SPEC` installs a conda-forge package.

It has a process of its own so that the caller may be inside an event loop, and can interrupt it.
"""

import asyncio
import os
import sys
from typing import NoReturn

from rattler import VirtualPackage, install, solve


async def _install(prefix: str, spec: str) -> None:
    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=True)


def _exit_without_shutdown(status: int) -> NoReturn:
    """The thread that hands over rattler's result can still be inside Python when `await` returns.

    If the interpreter shuts down under it, the process segfaults, and rattler has no way to join
    its threads: https://github.com/PyO3/pyo3-async-runtimes/issues/40
    """
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:  # Rattler's errors share no base class.
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        _exit_without_shutdown(1)
    _exit_without_shutdown(0)
