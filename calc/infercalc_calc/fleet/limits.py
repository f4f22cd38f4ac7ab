"""A limit on devices, shared out among several workloads."""

from collections.abc import Sequence


def cheapest_within(choices: Sequence[Sequence[tuple[int, float]]], devices: int) -> list[int]:
    """Devices for each workload, given the (devices, cost) of each of its plans.

    This is the multiple-choice knapsack. Where no choice fits, the smallest is taken.
    """
    unbeaten: list[tuple[int, float, list[int]]] = [(0, 0.0, [])]
    for plans in choices:
        extended = sorted(
            (total + count, bill + cost, [*counts, count])
            for total, bill, counts in unbeaten
            for count, cost in plans
        )
        unbeaten = extended[:1]
        for each in extended:
            if each[1] < unbeaten[-1][1]:
                unbeaten.append(each)
    within = [each for each in unbeaten if each[0] <= devices]
    return (within[-1] if within else unbeaten[0])[2]
