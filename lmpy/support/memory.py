"""How much memory the process can still take, and the refusal of work that needs more."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from lmpy.support.errors import LmpyError

# Less than this is never refused, so that small fits do not pay for asking the system.
_SMALL_BYTES = 50e6
_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# For each version of control groups: its folder, and the names of the limit, use and file cache.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
}


def require_memory(cells: float, what: str | Callable[[], str], remedy: str = "") -> None:
    """Refuse, before it starts, work that would hold more float64 `cells` than there is room for.

    `what` starts the message, and may be a function that is called only for a refusal.
    """
    needed = 8.0 * cells
    if needed > _SMALL_BYTES and needed > (room := available_bytes()):
        raise LmpyError(
            f"{what() if callable(what) else what} needs about {_size(needed)} of memory, but "
            f"{_size(room)} is available. {remedy.strip()}".rstrip()
        )


def available_bytes() -> float:
    """The least room left by the machine, the process's own limits and its container's."""
    return max(0.0, min([_machine_room(), *_process_room(), *_container_room()]))


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _machine_room() -> float:
    if sys.platform == "win32":
        return math.inf
    if "MemAvailable" in (sizes := _fields(_PROC / "meminfo")):
        return 1024 * (sizes["MemAvailable"] + sizes.get("SwapFree", 0))
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _process_room() -> Iterator[float]:
    if sys.platform == "win32":
        return
    import resource

    for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - 1024 * _fields(_PROC / "self/status").get(used, 0)


def _container_room() -> Iterator[float]:
    """The room in the process's control group, and in each group that holds it."""
    for line in _text(_PROC / "self/cgroup").splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        most, used, cache = _CGROUP_FILES[controller]
        group = Path(path.lstrip("/"))
        for folder in (_CGROUPS / controller / part for part in (group, *group.parents)):
            if (limit := _text(folder / most).strip()).isdigit():
                reclaimable = _fields(folder / "memory.stat").get(cache, 0)
                yield int(limit) - int(_text(folder / used) or 0) + reclaimable


def _fields(path: Path) -> dict[str, int]:
    """The numbers in a file of lines such as "MemAvailable: 1024 kB"."""
    lines = (line.replace(":", " ").split() for line in _text(path).splitlines())
    return {words[0]: int(words[1]) for words in lines if words[1:] and words[1].isdigit()}


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
