"""Every route, and the shapes of their bodies and replies."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fastapi.routing import APIWebSocketRoute

from docs.generate import docstrings
from docs.generate.markdown import anchor, table
from docs.generate.shapes import fields_of, in_words
from functions.api.app import all_routers
from functions.api.http.openapi import RawBody, describe
from functions.api.http.routing import GuardedRoute

INTRODUCTION = (
    "A route takes a key as `Authorization: Bearer KEY`. A running server describes the same "
    "routes at `/v1/openapi.json`, from which you can generate a client."
)


class Shapes:
    """Links to shapes, and describes each that it has linked to."""

    def __init__(self) -> None:
        self._names: dict[Any, str] = {}

    def link(self, shape: Any) -> str:
        if shape not in self._names:
            name = shape.__name__.lstrip("_")
            is_taken = name in self._names.values()
            self._names[shape] = f"{name} ({shape.__module__.split('.')[-1]})" if is_taken else name
        return f"[{self._names[shape]}](#{anchor(self._names[shape])}-fields)"

    def described(self) -> Iterator[str]:
        blocks: dict[str, list[str]] = {}
        while waiting := [shape for shape, name in self._names.items() if name not in blocks]:
            for shape in waiting:
                blocks[self._names[shape]] = [docstrings.of(shape), self._table(shape)]
        for name in sorted(blocks):
            yield from (f"### {name} fields", *blocks[name])

    def _table(self, shape: Any) -> str:
        rows = []
        for field in fields_of(shape):
            name = f"`{field.name}`" if field.is_required else f"`{field.name}`?"
            meaning = field.meaning.removeprefix(docstrings.LIMIT)
            rows.append((name, in_words(field.kind, self.link), meaning))
        return table(("Field", "Type", "Meaning"), rows)


def routes_by_tag() -> dict[str, list[Any]]:
    found = defaultdict(list)
    for router in all_routers():
        found[str(router.tags[0])] += router.routes
    return dict(sorted(found.items()))


def page() -> Iterator[str]:
    tags, shapes = routes_by_tag(), Shapes()
    paths = describe(route for routes in tags.values() for route in routes)["paths"]
    yield from ("Routes", INTRODUCTION)
    yield ", ".join(f"[{tag}](#{anchor(tag)})" for tag in (*tags, "Shapes"))
    for tag, routes in tags.items():
        yield f"## {tag}"
        by_function = defaultdict(list)
        for route in routes:
            by_function[route.endpoint].append(route)
        for function, same in by_function.items():
            yield "### " + ", ".join(f"`{_address(route)}`" for route in same)
            yield docstrings.of(function)
            if isinstance(same[0], GuardedRoute):
                yield "\n".join(f"- {fact}" for fact in _facts(same[0], paths, shapes))
    yield from ("## Shapes", "A field that is marked with ? may be left out.")
    yield from shapes.described()


def _address(route: Any) -> str:
    if isinstance(route, APIWebSocketRoute):
        return f"WebSocket {route.path_format}"
    return f"{'/'.join(sorted(route.methods - {'HEAD'}))} {route.path_format}"


def _facts(route: GuardedRoute, paths: dict[str, Any], shapes: Shapes) -> Iterator[str]:
    if route.policy.is_public:
        yield "It needs no key."
    operation = paths.get(route.path_format, {}).get(min(route.methods).lower(), {})
    query = [each["name"] for each in operation.get("parameters", []) if each["in"] == "query"]
    if query:
        yield "Query: " + ", ".join(f"`{name}`" for name in query)
    bodies = [parameter.field_info.annotation for parameter in route.dependant.body_params]
    if isinstance(route.openapi_extra, RawBody):
        bodies = [*route.openapi_extra.shapes]
    if bodies:
        yield "Body: " + " or ".join(in_words(body, shapes.link) for body in bodies)
    if route.response_model:
        yield f"Reply ({route.status_code or 200}): {in_words(route.response_model, shapes.link)}"
