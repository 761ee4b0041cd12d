"""Short, distinct names for the values of settings, whole sections included."""

import collections
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

WIDTH = 40
_DEFAULT = "default"


def labels(values: Sequence[Any], width: int = WIDTH) -> list[str]:
    """One for each value, of at most `width` characters, and equal only if the values are.

    Sections are named by their types, and by the keys that tell those of one type apart.
    """
    distinct = {_identity(value): value for value in values}
    own = list(distinct.values())
    texts = _of_sections(own, width) if any(map(_is_section, own)) else _of_leaves(own)
    named = dict(zip(distinct, _fitted(texts, width), strict=True))
    return [named[_identity(value)] for value in values]


def setting_labels(settings: Sequence[Mapping[str, Any]], width: int = WIDTH) -> list[str]:
    """Likewise for values by dotted key, as in `gru, layers=2`. Every key that differs is shown."""
    distinct = {_identity(setting): setting for setting in settings}
    own = list(distinct.values())
    keys = [key for key in _keys(own) if _differs(own, key)] or _keys(own)
    named = dict(zip(distinct, _fitted(_joined(own, keys, width), width), strict=True))
    return [named[_identity(setting)] for setting in settings]


def short_names(keys: Collection[str]) -> dict[str, str]:
    """For each dotted key, the shortest ending that no other has. A `type` keeps its section."""

    def shortest(key: str) -> str:
        names = key.split(".")
        endings = (".".join(names[-count:]) for count in range(1, len(names) + 1))
        clear = (e for e in endings if sum(f".{k}".endswith(f".{e}") for k in keys) == 1)
        return next((ending for ending in clear if ending != "type"), key).removesuffix(".type")

    return {key: shortest(key) for key in keys}


def _of_sections(sections: Sequence[Any], width: int) -> list[str]:
    flat = [_leaves(own if _is_section(own) else {"type": own}) for own in sections]
    # `cell: gru` is short for `cell: {type: gru}`.
    typed = {key.removesuffix(".type") for key in _keys(flat) if key.endswith(".type")}
    flat = [{f"{k}.type" if k in typed else k: v for k, v in own.items()} for own in flat]
    types = [key for key in _keys(flat) if _is_type(key)]
    alike = collections.defaultdict(list)
    for own in flat:
        alike[_identity([own.get(key) for key in types])].append(own)
    shown = [key for key in types if _differs(flat, key)] or types[:1]
    shown += [key for key in _keys(flat) if any(_differs(own, key) for own in alike.values())]
    return _joined(flat, list(dict.fromkeys(shown)), width)


def _joined(settings: Sequence[Mapping[str, Any]], keys: Sequence[str], width: int) -> list[str]:
    parts: list[list[str]] = [[] for _ in settings]
    for key, name in short_names(keys).items():
        having = [index for index, own in enumerate(settings) if key in own]
        values = [settings[index][key] for index in having]
        for index, value, text in zip(having, values, labels(values, width), strict=True):
            # A word such as `gru` speaks for itself, where `2` or `none` does not.
            is_word = isinstance(value, str) and (_is_type(key) or len(keys) == 1)
            parts[index].append(text if is_word or _is_section(value) else f"{name}={text}")
    return [", ".join(own) or _DEFAULT for own in parts]


def _of_leaves(values: Sequence[Any]) -> list[str]:
    """With as few digits as tell them apart."""
    spellings = ([_text(value, digits) for value in values] for digits in range(4, 18))
    return max(spellings, key=lambda texts: len(set(texts)))


def _text(value: Any, digits: int) -> str:
    if isinstance(value, list | tuple):
        return "+".join(_text(own, digits) for own in value) or "empty"
    if isinstance(value, float):
        return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e")
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split()) or "empty"


def _fitted(texts: Sequence[str], width: int) -> list[str]:
    """Cut to the width, around the place where they differ, and numbered as a last resort."""
    cut = [_cut(text, width) for text in texts]
    for clash in _clashes(cut):
        letters = enumerate(zip(*(texts[index] for index in clash), strict=False))
        start = next((place for place, own in letters if len(set(own)) > 1), 0) - width // 6
        for index in clash if start > width // 3 else ():
            head, tail = texts[index][: width // 3], texts[index][start:]
            room = width - len(head) - 1
            cut[index] = f"{head}…{tail if len(tail) <= room else tail[: room - 1] + '…'}"
    while clashes := _clashes(cut):
        for number, index in enumerate(clashes[0], 1):
            cut[index] = f"{_cut(cut[index], width - len(f' #{number}'))} #{number}"
    return cut


def _cut(text: str, width: int) -> str:
    head = width // 2
    return text if len(text) <= width else f"{text[:head]}…{text[head - width + 1 :]}"


def _clashes(texts: Sequence[str]) -> list[list[int]]:
    places = collections.defaultdict(list)
    for index, text in enumerate(texts):
        places[text].append(index)
    return [own for own in places.values() if len(own) > 1]


def _leaves(section: Any, prefix: str = "") -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    for name, value in section.items() if isinstance(section, Mapping) else enumerate(section):
        key = f"{prefix}{name}"
        leaves |= _leaves(value, f"{key}.") if _is_section(value) else {key: value}
    return leaves


def _is_section(value: Any) -> bool:
    is_list = isinstance(value, list | tuple)
    return isinstance(value, Mapping) or (is_list and any(map(_is_section, value)))


def _is_type(key: str) -> bool:
    return key.rpartition(".")[2] == "type"


def _keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for own in settings for key in own))


def _differs(settings: Sequence[Mapping[str, Any]], key: str) -> bool:
    return len({_identity(own[key]) if key in own else None for own in settings}) > 1


def _identity(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)
