"""Naming the text that a failed download or checkout leaves in the place of a file."""

import re

from quantdialect.support.diagnostics import QuantError
from quantdialect.support.files import file_errors

PLACEHOLDER_BYTES = 1024
"""How much of a file's start tells whether it is a placeholder."""

_PLACEHOLDERS = {
    rb"version https://git-lfs\.github\.com/spec/": (
        "a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`"
    ),
    rb"(<\?xml[^>]*>\s*)?<(!doctype html|!--|(html|head|body|meta|script|title)[\s>])": (
        "a web page (HTML), not the file itself; download that from its raw link"
    ),
    rb"(<\?xml[^>]*>\s*)?<error>": "a web server's error (XML); download the file again",
    rb"(\d{3}: [a-z ]+|[a-z ]*not found|invalid username or password\.|\{\s*\"error\".*)\s*$": (
        "a web server's error; check the file's address and your access, and download it again"
    ),
}


def refuse_placeholder(data: bytes, path: str) -> None:
    """
    Refuses a Git LFS pointer, a web page or the like. `data` is the file at `path`, or its start.
    """
    start = data[:PLACEHOLDER_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, what in _PLACEHOLDERS.items():
        if re.match(pattern, start, re.IGNORECASE):
            raise QuantError(f"cannot read '{path}': it is {what}")


def read_file(path: str) -> bytes:
    """The bytes of a user's file, unless it is a placeholder."""
    with file_errors("read", path), open(path, "rb") as file:
        data = file.read()
    refuse_placeholder(data, path)
    return data
