from collections import Counter

import pytest


def mark_slow(*values):
    """Return `values` as test parameters that only `make test-slow` runs."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def mark_unsampled_cases(items):
    """Mark as slow all cases of a `sampled` test but the first quick one, or every nth."""
    case_counts = Counter()
    for item in items:
        if (marker := item.get_closest_marker("sampled")) and not item.get_closest_marker("slow"):
            index = case_counts[item.function]
            case_counts[item.function] += 1
            if index % marker.kwargs.get("every", len(items)):
                item.add_marker(pytest.mark.slow)
