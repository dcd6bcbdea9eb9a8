"""Installs or pins conda-forge's packages. It runs as a program, since rattler starts threads that a fork would lose.

python packages.py FOLDER     installs the pinned packages into FOLDER/PLATFORM
python packages.py            solves WANTED again, and writes the pins
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import rattler

WANTED = {
    "linux-64": ["qemu-execve-aarch64", "sysroot_linux-aarch64=2.28"],
    "linux-aarch64": ["python=3.11", "libstdcxx", "libgomp", "sysroot_linux-aarch64=2.28"],
}
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_INDEX_SECONDS, _DOWNLOAD_SECONDS = 60, 900


def _pins(platform: str) -> Path:
    return Path(__file__).with_name(f"{platform}.txt")


async def _solve(platform: Any, specs: list[str], cache: Path) -> list[Any]:
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _SYSTEM.items()
    ]
    gateway = rattler.Gateway(cache / "index", client=rattler.Client(timeout=_INDEX_SECONDS))
    solving = rattler.solve(["conda-forge"], specs, gateway, [platform, "noarch"], virtual_packages=system)
    return await asyncio.wait_for(solving, 2 * _INDEX_SECONDS)


async def install(folder: Path, cache: Path) -> None:
    for platform in WANTED:
        await rattler.install(
            await _solve(platform, _pins(platform).read_text(encoding="utf-8").split(), cache),
            folder / platform,
            cache_dir=cache / "packages",
            platform=rattler.Subdir(platform),
            execute_link_scripts=False,
            show_progress=sys.stderr.isatty(),
            client=rattler.Client(timeout=_DOWNLOAD_SECONDS),
        )


async def pin(cache: Path) -> None:
    for platform, specs in WANTED.items():
        lines = sorted(f"{one.name.normalized}=={one.version}\n" for one in await _solve(platform, specs, cache))
        _pins(platform).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    place = Path(sys.argv[1]) if sys.argv[1:] else None
    with TemporaryDirectory(dir=place) as temporary:
        try:
            asyncio.run(install(place, Path(temporary)) if place else pin(Path(temporary)))
        except Exception as error:  # rattler has a class for each of its steps
            sys.exit(f"  conda-forge: {(str(error) or type(error).__name__).splitlines()[0]}")
