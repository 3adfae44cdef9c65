"""Damages a file at random: its bytes, its words, its lines or its structure, inside whatever packs it."""

import io
import json
import re
import sqlite3
import zipfile
import zlib
from contextlib import closing, suppress

import yaml

WORDS = [
    *b"""0 1 -1 2 7 1.5 1e9 1e308 1e-320 65536 2147483648 9007199254740993 99999999999999999999 nan inf null true
    " ' ` \\ , ; : . - # = / * & | < << ( ) [ ] { } $ $( $(( ${ ${x[ ${x:- $@ ! if then fi for do done case esac
    eval function \xff \xc2\xb2 \xd9\xa3 \xef\xbb\xbf \\ud800""".split(),
    *(b"", b" ", b"\t", b"\n", b"\r", b"\0", b"9" * 5000),
]
VALUES = [None, True, 0, 1, -1, 1.5, 65536, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf")]
VALUES += ["", "x", "3", "²", "\0", "\ud800", [], [[]], [None], [1, "x"], {}, {"x": 1}]


def damaged(content, suffix, chance):
    """A checksum would stop most damage before it reached the parser, so what is packed is mostly damaged inside."""
    if chance.random() < 0.8:
        if content.startswith(b"PK"):
            return _in_zip(content, chance)
        if content.startswith(b"\x1f\x8b"):
            return zlib.compress(damaged(zlib.decompress(content, 31), "", chance), wbits=31)
        if content.startswith(b"trimtab-"):
            kind, _, packed = content.partition(b"\n")
            header, _, arrays = zlib.decompress(packed).partition(b"\n")
            return kind + b"\n" + zlib.compress(damaged(header, ".json", chance) + b"\n" + arrays)
        if suffix == ".safetensors":
            end = 8 + int.from_bytes(content[:8], "little")
            header = damaged(content[8:end], ".json", chance)
            return len(header).to_bytes(8, "little") + header + content[end:]
        if suffix == ".db":
            return _in_database(content, chance)
    if suffix == ".json" and chance.random() < 0.6:
        return json.dumps(_in_tree(json.loads(content), chance)).encode()
    if suffix == ".yaml" and chance.random() < 0.6:
        with suppress(yaml.YAMLError):  # SimAI's busbw.yaml is not YAML
            return yaml.safe_dump_all(_in_tree(list(yaml.load_all(content, yaml.CSafeLoader)), chance)).encode()
    for _ in range(chance.randint(1, 3)):
        content = _in_pieces(content, chance)
    return content


def _in_pieces(content, chance):
    """Replaces a byte, a number, a word or a line, or cuts the file off there."""
    spans = [found.span() for found in re.finditer(chance.choice([rb"(?s).", rb"\d+", rb"\w+", rb".*\n"]), content)]
    (start, end), other = (chance.choice(spans or [(0, 0)]) for _ in range(2))
    if chance.random() < 0.05:
        return content[:start]
    own, word = content[start:end], chance.choice(WORDS)
    piece = chance.choice([word, word, own + word, b"", own * 2, content[slice(*other)], chance.randbytes(1)])
    return content[:start] + piece + content[end:]


def _in_tree(document, chance):
    """Replaces or deletes one value. Those near the top are few and tell the most, so each depth is as likely."""
    levels = [_places(document)]
    while below := [place for parent, key in levels[-1] for place in _places(parent[key])]:
        levels.append(below)
    parent, key = chance.choice(chance.choice(levels))
    if chance.random() < 0.2:
        del parent[key]
    else:
        parent[key] = chance.choice(VALUES)
    return document


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [(value, key) for key in keys]


def _in_zip(content, chance):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        chosen = chance.choice([name for name in old.namelist() if name.endswith(".pkl")] or old.namelist())
        for name in old.namelist():
            member = damaged(old.read(name), "", chance) if name == chosen else old.read(name)
            new.writestr(zipfile.ZipInfo(name), member)
    return result.getvalue()


def _in_database(content, chance):
    """Sets one cell, or a whole column."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(content)
        columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, 2"
        table, column = chance.choice(database.execute(columns).fetchall())
        value = chance.choice([None, 0, -1, 1.5, 2**62, 1e308, "", "x", b"\xff"])
        with suppress(sqlite3.IntegrityError):
            update = f'UPDATE "{table}" SET "{column}" = ? WHERE rowid % ? = 0'
            database.execute(update, (value, chance.choice([1, 2, 17])))
        return database.serialize()
