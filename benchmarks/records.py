"""Endless seeded records, of shapes that are hard for a loader in different ways."""

import itertools
from datetime import datetime, timedelta

START = datetime(2026, 5, 1)
PAGES = ["/", "/cart", "/search", "/help/returns", "/products/kettle", "/konto/übersicht"]
TOWNS = ["Gdańsk", "Quito", "Málaga", "Busan", "Accra", "Reykjavík", "Hobart", "Turku"]
LABELS = ["urgent", "boxed", "prepaid", "trade", "sample", "chilled", "resent", "staff", "gift"]


def _time(rng):
    return f"{START + timedelta(seconds=rng.randrange(10**6)):%FT%TZ}"


def orders(rng, wrong=0.0):
    """Ten fields in 245 bytes. A `wrong` share of the quantities are not numbers."""
    for number in itertools.count(rng.randrange(10**6)):
        yield {
            "id": number,
            "ts": _time(rng),
            "customer": f"k-{rng.randrange(10**6):06}",
            "amount": rng.randrange(100, 90_000) / 100,
            "quantity": "tbd" if rng.random() < wrong else rng.randint(1, 29),
            "paid": rng.random() > 0.1,
            "note": " ".join(rng.choices(LABELS, k=4)),
            "trace": rng.randbytes(16).hex(),
            "ship": {
                "city": rng.choice(TOWNS),
                "lat": rng.randrange(-(9 * 10**6), 9 * 10**6) / 1e5,
            },
            "tags": rng.sample(LABELS, rng.randint(0, 3)),
        }


def visits(rng):
    while True:
        yield {
            "visit": rng.getrandbits(48),
            "at": _time(rng),
            "session": f"{rng.getrandbits(96):024x}",
            "page": rng.choice(PAGES),
            "title": f'Results for "{rng.choice(PAGES)}", page {rng.randint(1, 9)}',
            "millis": round(rng.expovariate(0.01), 1),
            "robot": rng.random() < 0.05,
            "device": {"os": rng.choice(["ios", "linux"]), "width": rng.randrange(320, 2560)},
            "clicks": [{"x": rng.randrange(999)} for _ in range(rng.randrange(3))],
        }


def dated_visits(rng):
    for visit in visits(rng):
        yield {"day": f"d{rng.randrange(30):02}", **visit}


def sparse(rng):
    """Twelve of 300 columns in each record."""
    while True:
        columns = sorted(rng.sample(range(300), 12))
        yield {f"m{n:03}": rng.randrange(10**5) if n % 3 else rng.choice(LABELS) for n in columns}


def deep(rng):
    """Ten levels of objects."""
    while True:
        record = {"at": _time(rng)}
        for level in range(9):
            record = {"size": rng.randrange(999), "label": rng.choice(LABELS), f"l{level}": record}
        yield record


def baskets(rng):
    """Lists of structs, which hold lists."""

    def line():
        price, labels = rng.randrange(10**4) / 100, rng.sample(LABELS, rng.randrange(3))
        return {"sku": f"s{rng.randrange(10**5)}", "price": price, "labels": labels}

    while True:
        yield {"basket": rng.getrandbits(40), "lines": [line() for _ in range(rng.randrange(12))]}


def escaped(rng):
    """Every string has quotes, backslashes, line breaks or control characters."""
    while True:
        frames = (f'\tat "{rng.choice(TOWNS)}":{rng.randrange(999)}' for _ in range(6))
        yield {
            "at": _time(rng),
            "path": "C:\\" + "\\".join(rng.choices(LABELS, k=5)),
            "stack": "\r\n".join(frames),
            "body": f'{{"label": "{rng.choice(LABELS)}", "colour": "\x1b[{rng.randrange(99)}m"}}',
        }
