"""An orders feed that drifts. Each call lands the next file: `python feed.py [FOLDER]`."""

import json
import os
import sys
from pathlib import Path

DATA = Path(os.environ.get("ORDERS_DATA", Path(__file__).parent / "data"))
CITIES = ["Lisbon", "Osaka", "Nairobi"]


def orders_file(number: int, has_coupon: bool, is_dirty: bool) -> str:
    """A dirty file has a wrong type and a broken line."""
    orders = [
        {"id": 3 * number + n, "city": city, "quantity": n, "amount": 9.5 * n}
        for n, city in enumerate(CITIES, 1)
    ]
    if has_coupon:
        orders[0]["coupon"] = "SPRING"
    if is_dirty:
        orders[1]["quantity"] = "a dozen"
    lines = [json.dumps(order) for order in orders]
    if is_dirty:
        lines[2] = lines[2][:22]
    return "\n".join(lines) + "\n"


def land(landing: Path, number: int, text: str) -> Path:
    # A stream skips `.part` names, so it never sees half a file.
    partial = landing / f"orders-{number:04d}.json.part"
    partial.write_text(text)
    return partial.rename(partial.with_suffix(""))


def land_next(landing: Path) -> Path:
    """The second file brings a new column, and the third is dirty."""
    landing.mkdir(parents=True, exist_ok=True)
    number = len(list(landing.glob("orders-*.json")))
    return land(landing, number, orders_file(number, number >= 1, number == 2))


if __name__ == "__main__":
    print("Landed", land_next(Path(sys.argv[1]) if len(sys.argv) > 1 else DATA / "landing"))
