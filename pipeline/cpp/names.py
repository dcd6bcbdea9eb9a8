"""C++ identifiers for a model and its ports, whatever the user has called them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TEMPLATES = Path(__file__).with_name("templates")
_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return
co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do double
dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return short
signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
typename typeof union unsigned using virtual void volatile while xor xor_eq"""
_MACROS = "errno linux unix i386 stdin stdout stderr"
# What the generated functions use beside a port's name.
_OWN = """answers outputs inputs pixels frames fresh status state std description prepare infer decode whole_frame
as_state is_decoded photo_width photo_height"""
_TAKEN = set(f"{_KEYWORDS} {_MACROS} {_OWN}".split())


@dataclass(frozen=True)
class Names:
    namespace: str  # also the name of the header and of the CMake target
    version: str  # the inline namespace
    model: str  # the class


def names_for(model: str, target: str, digest: str) -> Names:
    """`target` may be a part's, as in `ncnn.parts.encoder`. `digest` stands for all that the code depends on."""
    own, part = _words(model) or ["model"], _words(target.partition(".parts.")[2])
    rest = _words(target.replace(".parts.", "_"))
    namespace = "_".join(rest if rest[: len(own)] == own and len(rest) > len(own) else own + rest)
    name = "".join(word.capitalize() for word in own + part)
    return Names(_free(namespace, "model"), f"v{digest[:8]}", f"{name}Model" if name in _types() else name)


def port_names(names: Iterable[str], side: str) -> list[str]:
    """A different identifier for each. `side` is "input" or "output"."""
    chosen = list[str]()
    for name in names:
        own = "_".join(_words(name))
        own = _free(own if own[:1].isalpha() else f"{side}_{own or len(chosen)}", side)
        while own in chosen:
            own = f"{own}_{len(chosen)}"
        chosen.append(own)
    return chosen


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _free(name: str, suffix: str) -> str:
    return f"{name}_{suffix}" if name in _TAKEN or name.endswith("_t") else name


@cache
def _types() -> set[str]:
    texts = (file.read_text(encoding="utf-8") for file in TEMPLATES.iterdir())
    return {name for text in texts for name in re.findall(r"(?:struct|class|using) (?:\[\[\w+]] )?([A-Z]\w+)", text)}
