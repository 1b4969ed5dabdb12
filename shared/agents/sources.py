"""What an answer rests on: the tools that were used, and the search results that it cites."""

from contextlib import suppress

import orjson

from shared.agents.rounds import all_results
from shared.llm.codecs.chat.write_answer import write_usage
from shared.llm.conversation import Json
from shared.runs.entries import ModelAnswered
from shared.runs.log import RunLog

BY_MARKER = "Cite a search result as :cd_source[its searchResultId], right after what it supports."


def result_data(log: RunLog, output: str, finish: str) -> Json:
    results = list(filter(None, all_results(log)))
    found: dict[str, Json] = {}
    for result in (result for result in results if "SearchResponse" in result.text[:100]):
        with suppress(ValueError, LookupError, TypeError):
            found |= {str(hit["searchResultId"]): hit for hit in orjson.loads(result.text)["value"]}
    cited = [
        hit
        for key, hit in found.items()
        if f":cd_source[{key}]" in output or (hit.get("url") and str(hit["url"]) in output)
    ]
    answers = (r for r in reversed(log.state.results.values()) if isinstance(r, ModelAnswered))
    data = {
        "usage": [write_usage(answer.reply.usage) for answer in answers],
        "finishReason": finish,
        "toolUsed": list(dict.fromkeys(result.tool for result in results)),
        "citations": cited,
    }
    return {key: value for key, value in data.items() if value}
