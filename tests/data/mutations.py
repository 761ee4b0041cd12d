"""Seeded damage to files, and what a reader may do about it."""

import io
import random
import re
import warnings
import zipfile

ODD_VALUES = b'0 -1 1.5 1e999 1e300 4294967295 99999999999 nan null true [] {} ""'.split()
ODD_VALUES += [b"", b"9" * 30, b"9" * 5000, "\u0663\u00b2".encode()]
ODD_SIZES = b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff"


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def mutated(content, draw):
    """Of a zip, mostly a member is damaged, which its checksum would otherwise hide."""
    if content.startswith(b"PK\3\4") and draw.random() < 0.7:
        members = unzipped(content)
        name = draw.choice(list(members))
        members[name] = mutated(members[name], draw)
        return zipped({n: m for n, m in members.items() if m})
    way = draw.choice(["cut", "flip", "flip", "size", "value", "value", "drop", "repeat", "swap"])
    at = draw.randrange(len(content))
    if way == "cut":
        return content[:at]
    if way == "flip":
        return content[:at] + bytes([content[at] ^ 1 << draw.randrange(8)]) + content[at + 1 :]
    if way == "size":
        return content[:at] + draw.choice(ODD_SIZES) + content[at + 4 :]
    if way == "value" and (values := list(re.finditer(rb'\d+|"\w+"|true|false', content))):
        value = draw.choice(values)
        return content[: value.start()] + draw.choice(ODD_VALUES) + content[value.end() :]
    size = draw.choice([1, 4, 16])
    parts = [content[i : i + size] for i in range(0, len(content), size)]
    parts = content.splitlines(keepends=True) if draw.random() < 0.5 else parts
    i, j = draw.randrange(len(parts)), draw.randrange(len(parts))
    if way == "swap":
        parts[i], parts[j] = parts[j], parts[i]
    else:
        parts[i] *= 2 * (way == "repeat")
    return b"".join(parts)


def replaced(content, old, new):
    if content.startswith(b"PK\3\4"):
        return zipped({name: m.replace(old, new, 1) for name, m in unzipped(content).items()})
    return content.replace(old, new, 1)


def mutants(content, count):
    return [b"", *(mutated(content, random.Random(seed)) for seed in range(count))]


def refusal(read, path, content):
    """The message, which must name the file, or None if it is read. A warning is a fault."""
    path.write_bytes(content)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            read(path)
            message = None
        except (ValueError, OSError) as error:
            message = str(error)
            assert path.name in message and not message.endswith(": "), message
    strays = [str(w.message) for w in caught]
    assert not strays, strays
    return message
