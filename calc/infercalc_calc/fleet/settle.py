"""The formulas screen, and the replay decides: the smallest fleet of each finalist that passes."""

from functools import partial

from infercalc_calc.fleet.referee import Referee
from infercalc_calc.fleet.search import Option, Search, kind_of, screened, shortlist
from infercalc_calc.fleet.sizing import within_limits
from infercalc_calc.traffic.trace import Trace
from infercalc_intake.text import Progress

SETTLED_PLANS = 3  # always; further ones while the requests below last
REPLAYED_REQUESTS = 60_000
SLACK = 1.35  # times the targets: a setup that the formulas find this near may pass in replay


def settle(search: Search, busy: Trace | None, progress: Progress = lambda _: None) -> Search:
    """The search with its best options sized by replay, on a log's `busy` period or on draws.

    Options are tried from the best that each could be, until none can beat those that have passed.
    """
    if not search.candidates.setups or search.demand.refuses_too_many:
        return search
    referee, question = Referee(search, busy), search.question
    if question.replica_rate or (question.replicas and not question.is_reverse):
        return search.ranked(map(referee.judged, search.options))
    which = search.candidates.which
    best = {which[each.row]: each for each in (*search.options, *search.over_limit)}
    hopes = sorted(screened(search, SLACK), key=partial(_order, search))
    for done, hope in enumerate(hopes):
        progress(max(done / len(hopes), min(referee.requests / (3 * REPLAYED_REQUESTS), 0.95)))
        passed = sorted(
            (each for each in best.values() if each.replayed), key=partial(_order, search)
        )
        rival = _to_beat(hope, shortlist(passed), referee.requests > REPLAYED_REQUESTS)
        if rival and _order(search, hope) >= _order(search, rival):
            continue
        guess = best.pop(which[hope.row], None)
        if settled := referee.settled(guess or hope, rival):
            best[which[hope.row]] = settled
        elif guess and rival and _order(search, guess) > _order(search, rival):
            best[which[hope.row]] = guess
    return search.ranked(best.values())


def _to_beat(hope: Option, passed: list[Option], is_spent: bool) -> Option | None:
    """The plan of its own device and precision, or the last of those that are always settled."""
    rivals = (
        each
        for place, each in enumerate(passed, 1)
        if kind_of(each) == kind_of(hope) or (is_spent and place == SETTLED_PLANS)
    )
    return next(rivals, None)


def _order(search: Search, option: Option) -> tuple[float, ...]:
    return (
        not within_limits(search.question, option.fleet),
        *search.worth(option),
        option.fleet.devices,
    )
