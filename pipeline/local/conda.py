"""`python -m pipeline.local.conda PREFIX SPEC` installs a conda-forge package.

It has a process of its own so that the caller may be inside an event loop, and can interrupt it.
"""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def _install(prefix: str, spec: str) -> None:
    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:  # Rattler's errors share no base class.
        sys.exit(str(error))
