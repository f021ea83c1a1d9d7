"""conda_install.py FOLDER SPEC...: installs conda-forge's packages, on a machine with no conda."""

import asyncio
import sys

import rattler


async def main(folder: str, *specs: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
