"""Guess, from one page of a listing, where the pages further on begin.

A wrong guess costs a request, and never a file.
"""

import math
import os
import string
from collections.abc import Iterator, Sequence

PAGES_APART = 3
"""Each cursor lists up to a page that another has too, so shorter shards would be mostly waste."""
_FAR = 200
_HEX = "0123456789abcdef"
_ALPHABETS = [string.digits, _HEX, _HEX.upper(), string.ascii_lowercase, string.ascii_uppercase]
_ALPHABETS.append(string.digits + string.ascii_lowercase)
_ANY = string.digits + string.ascii_uppercase + string.ascii_lowercase


def start_keys(keys: Sequence[str], fixed: int) -> Iterator[str]:
    """Keys beyond a sorted page, the most promising first. The first `fixed` characters stay.

    A key is read as a number whose digits each have the alphabet that the page shows. Counting on
    at each place finds the next thousands, the next days, and the next random ids alike.
    """
    first, last = keys[0], keys[-1]
    varies = len(os.path.commonprefix([first, last]))  # noqa: RUF071
    if not fixed <= varies < min(len(first), len(last)):
        return
    seen = {c for key in keys[:: len(keys) // 50 + 1] for c in key[varies : varies + 2]}
    alphabet = _alphabet(seen)
    width = _value(last, varies, alphabet) - _value(first, varies, alphabet)
    pages_a_step = 1 / max(width, 0.01)
    near: list[list[str]] = []
    far: list[str] = []
    for place in range(varies, fixed - 1, -1):
        stem, character = last[:place], last[place]
        if character == "/":
            far.append(stem + "0")  # the character after the slash: past this folder
        elif (
            place == varies
            or character.isdigit()
            or (alphabet != string.digits and pages_a_step < _FAR)
        ):
            own = alphabet if character in alphabet else _alphabet({character})
            if character not in own:
                continue
            stride = math.ceil(PAGES_APART / pages_a_step)
            later = [stem + c for c in own[own.index(character) + stride :: stride]]
            if pages_a_step < _FAR:
                near.append(later)
            else:
                far += later[:1]
            pages_a_step *= len(own)
        elif character.islower() and last[place - 1 : place] in ("", "/", "="):
            far += [stem + c for c in "dhmqu" if c > character]
    # The larger strides first: each of those goes on to make guesses of its own.
    for later in sorted(near[:2], key=lambda later: len(later[0]) if later else 0) + near[2:]:
        yield from later
    yield from far


def _alphabet(seen: set[str]) -> str:
    seen = seen.intersection(_ANY)
    return next((letters for letters in _ALPHABETS if seen.issubset(letters)), _ANY)


def _value(key: str, place: int, alphabet: str) -> float:
    """The next few characters as a number, in units of the first."""
    digits = [alphabet.index(c) for c in key[place : place + 6] if c in alphabet][:3]
    return sum(digit / len(alphabet) ** n for n, digit in enumerate(digits))
