"""The README and the first pages."""

from tests.support.brain import text_of
from tests.support.provider import Say


def test_the_tutorial(read):
    page = read(
        "start/tutorial",
        Say(calls=[("SearchKnowledge", {"query": "broken item"})]),
        "It is refunded.",
        Say(calls=[("order", {"order_id": 7})]),
        Say(calls=[("refund", {"order_id": 7, "cents": 2500})]),
        "I have refunded your teapot.",
    )

    assert page.follow(until="run_sync").endswith("It is refunded.\n")
    assert "within 45 days" in text_of(page.model.requests[-1])
    assert page.next() == "waiting refund {'order_id': 7, 'cents': 2500}\n"
    assert page.follow().endswith("I have refunded your teapot.\n")
    assert "Refunded 2500 cents for the teapot." in text_of(page.model.requests[-1])
    assert len(page.model.requests) == 5
