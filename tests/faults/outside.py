"""The faults that strike from outside a run: on the way to S3 and SQS, and among the events."""

import hashlib
import threading
from collections import Counter

from tests.faults.victim import TIME_OUT

_TARGETS = [
    *[("PUT", "_delta_log/")] * 4,
    *[("PUT", part) for part in ("/plans/", "/receipts/", "/part-", "/_checkpoints/")],
    *[("GET", part) for part in ("/in/", "_delta_log", "_checkpoints", "list-type")],
    ("", ""),
]


class Network:
    """A rule for the proxy."""

    def __init__(self, struck, has_queue):
        self._struck = struck
        self._targets = _TARGETS + [("POST", "")] * 4 * has_queue
        self._lock = threading.Lock()
        self.faults = []

    def plan(self, kind, rng):
        method, part = rng.choice(_TARGETS[:-1] if kind == "time-out" else self._targets)
        action = rng.choice(
            {
                "store error": [("refuse", status) for status in (400, 403, 500, 503, None)],
                "lost reply": [("lose reply", status) for status in (400, 500, None)],
                "time-out": [(how, 1.5 * TIME_OUT) for how in ("delay", "delay reply")],
            }[kind]
        )
        # Clients try again after any other status, and wait longer each time.
        times = rng.choice([1, 3, 1_000] if action[1] in (400, 403) else [1, 1, 2])
        first = rng.choice([0, 0, 1, 2] if method else range(40))
        self.faults.append((kind, method, part, range(first, first + times), action, Counter()))

    def __call__(self, method, path):
        with self._lock:
            for kind, wanted, part, turns, action, seen in self.faults:
                if wanted in method and part in path:
                    turn = seen.total()
                    seen[method] += 1
                    if turn in turns:
                        self._struck[kind] += turn == turns[0]
                        return action
        return None


class Events:
    def __init__(self, feed, struck):
        self._feed = feed
        self._struck = struck
        self._sent, self._late, self.dropped = [], [], set()

    def _send(self, name, etag):
        self._feed.announce(f"in/{name}", etag=etag)
        self._sent.append((name, etag))

    def tell(self, name, content, rng):
        event, chance = (name, hashlib.md5(content).hexdigest()), rng.random()
        if chance < 0.15:
            self.dropped.add(name)
        elif chance < 0.35:
            self._late.append(event)
        else:
            self._send(*event)

    def stir(self, rng):
        """Send some events of earlier rounds: again, or at last."""
        for event in rng.sample(self._sent, min(rng.randrange(3), len(self._sent))):
            self._send(*event)
            self._struck["repeated event"] += 1
        rng.shuffle(self._late)
        for _ in range(rng.randint(0, len(self._late))):
            self._send(*self._late.pop())
            self._struck["late event"] += 1

    def untold(self):
        return self.dropped | {name for name, _ in self._late}
