"""A job of 500 chunks whose host is killed half-way."""

import json
import threading
from collections import Counter

from tests.support.cortex import paragraphs
from tests.support.processes import eventually
from tests.support.provider import Echo, Say

CHUNKS, IN_FLIGHT = 500, 16


def survives_a_kill(provider, victim, start_successor):
    killed, text = threading.Event(), paragraphs(CHUNKS)

    def answer(chunk):
        return Say(chunk.upper(), hold=killed if len(script.requests) > CHUNKS // 2 else None)

    script = provider.script(Echo(answer))
    request = victim.rest("parts", text=text, tag=script.prompt, **{"async": True}).text
    eventually(lambda: len(script.requests) > CHUNKS // 2, 120)
    finished = []
    for event in victim.events(request):
        finished += [event["text"].lower()] if event["type"] == "model.finished" else []
        if len(finished) == CHUNKS // 2:
            break
    victim.process.kill()
    killed.set()

    events = list(start_successor().progress(request))

    assert json.loads(events[-1]["data"]) == text.upper()
    assert [event["progress"] for event in events] == [n / CHUNKS for n in range(CHUNKS + 1)]
    asked = Counter(script.sent)
    assert {asked[chunk] for chunk in finished} == {1}
    assert CHUNKS < asked.total() <= CHUNKS + IN_FLIGHT
