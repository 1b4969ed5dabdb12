"""From a request's parameters to its results, whatever carried them."""

import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import lru_cache
from inspect import isawaitable
from typing import Any, cast

from graphql import (
    ArgumentNode,
    DocumentNode,
    ExecutionResult,
    FieldNode,
    GraphQLError,
    GraphQLSchema,
    OperationDefinitionNode,
    OperationType,
    Visitor,
    execute,
    get_operation_ast,
    parse,
    subscribe,
    visit,
)
from graphql import validate as validate_document
from pydantic import TypeAdapter

from functions.api.graphql.dialect import GraphqlRequest, graphql_error
from functions.api.graphql.limits import MAX_TOKENS, check_limits
from functions.api.graphql.resolvers import executable_schema
from functions.api.http.call import Call
from shared.core.errors import CortexError, TooLarge
from shared.core.fairness import computing
from shared.core.validation import validate
from shared.features.pathways.feature import PathwaysFeature
from shared.features.pathways.pathway import Pathway
from shared.llm.conversation import Json

logger = logging.getLogger("cortex.api")
MAX_QUERY = 4_000_000
"""Limit: Characters of a query, without its variables. More are refused, as parsing is slow."""
MAX_KEPT_QUERY = 8192
MAX_QUERY_ON_LOOP = 500  # Validation is quadratic in the number of fields.
MAX_MESSAGE = 1000
STOPS = ("cancelRequest", "answerApproval", "__typename")


PARAMETERS = TypeAdapter(GraphqlRequest)


class Rejected(Exception):
    """The operation never began."""

    def __init__(self, errors: list[Json]) -> None:
        self.errors = errors


@dataclass(frozen=True)
class Operation:
    call: Call
    schema: GraphQLSchema
    document: DocumentNode
    kind: OperationType
    parameters: GraphqlRequest

    @classmethod
    async def read(cls, call: Call, given: Any) -> "Operation":
        parameters = validate(PARAMETERS, given)
        schema = _SCHEMA.of(call.services.feature(PathwaysFeature).catalog.pathways)
        query = parameters["query"]
        if len(query) > MAX_KEPT_QUERY or "mutation" not in query:  # Then it is not worth parsing.
            call.check_rate()
        if len(query) > MAX_QUERY:
            problem = f"is over the limit of {MAX_QUERY} characters. Send long text as a variable"
            raise TooLarge(f"query: {problem}", field="query")
        check = _kept if len(query) <= MAX_KEPT_QUERY else _checked
        is_short = len(query) <= MAX_QUERY_ON_LOOP
        document = check(schema, query) if is_short else await computing.run(check, schema, query)
        operation = get_operation_ast(document, parameters.get("operationName") or None)
        if not operation:
            message = "operationName: should name one of the query's operations"
            raise Rejected([_error(GraphQLError(message), "OPERATION_RESOLUTION_FAILURE")])
        if not _may_only_stop(operation):
            call.check_rate()
        return cls(call, schema, document, operation.operation, parameters)

    async def result(self) -> Json:
        return self._formatted(await self._begin(execute))

    async def results(self) -> AsyncGenerator[Json, None]:
        if self.kind is not OperationType.SUBSCRIPTION:
            yield await self.result()
            return
        events = await self._begin(subscribe)
        if isinstance(events, ExecutionResult):
            raise Rejected(self._formatted(events)["errors"])
        async with aclosing(events):
            async for event in events:
                yield self._formatted(event)

    async def _begin(self, how: Any) -> Any:
        begun = how(
            self.schema,
            self.document,
            context_value=self.call,
            variable_values=self.parameters.get("variables"),
            operation_name=self.parameters.get("operationName") or None,
        )
        return await begun if isawaitable(begun) else begun

    def _formatted(self, result: ExecutionResult) -> Json:
        errors = [_error(error, "BAD_USER_INPUT") for error in result.errors or ()]
        if result.data is None and not any("path" in error for error in errors):
            raise Rejected(errors)  # Its variables do not fit their types.
        return {"data": result.data, **({"errors": errors} if errors else {})}


def _may_only_stop(operation: OperationDefinitionNode) -> bool:
    fields = operation.selection_set.selections
    is_mutation = operation.operation is OperationType.MUTATION
    return is_mutation and all(isinstance(f, FieldNode) and f.name.value in STOPS for f in fields)


def _error(error: GraphQLError, code: str) -> Json:
    formatted = cast(Json, error.formatted)
    cause = error.original_error
    if isinstance(cause, CortexError):
        return formatted | graphql_error(cause)
    if error.path and cause and not isinstance(cause, GraphQLError):
        logger.error("A GraphQL field met a fault.", exc_info=cause)
        return formatted | graphql_error(
            CortexError("The field met a fault. The server's log has the cause.")
        )
    message = error.message
    if len(message) > MAX_MESSAGE:  # It may quote a whole argument.
        message = f"{message[: MAX_MESSAGE // 2]}…{message[-MAX_MESSAGE // 2 :]}"
    return formatted | {"message": message, "extensions": {"code": code}}


def _checked(schema: GraphQLSchema, query: str) -> DocumentNode:
    try:
        document = parse(query, max_tokens=MAX_TOKENS, allow_empty_selection_sets=False)
        check_limits(document)
        errors = validate_document(schema, document, max_errors=20)
    except GraphQLError as error:
        raise Rejected([_error(error, "GRAPHQL_PARSE_FAILED")]) from None
    except RecursionError:
        too_deep = GraphQLError("The query is nested too deeply.")
        raise Rejected([_error(too_deep, "GRAPHQL_PARSE_FAILED")]) from None
    if errors:
        visit(document, _NamingArguments(errors))
        raise Rejected([_error(error, "GRAPHQL_VALIDATION_FAILED") for error in errors])
    return document


_kept = lru_cache(256)(_checked)


class _NamingArguments(Visitor):
    """The library's message about a wrong value does not say whose it is."""

    def __init__(self, errors: list[GraphQLError]) -> None:
        super().__init__()
        self._errors = errors

    def enter_argument(self, node: ArgumentNode, *_: object) -> None:
        value = node.value.loc
        for error in self._errors:
            if value and any(value.start <= at < value.end for at in error.positions or ()):
                error.message = f"{node.name.value}: {error.message}"


class _LatestSchema:
    """Built at first use, and again when the pathways have been reloaded."""

    _built: tuple[Mapping[str, Pathway], GraphQLSchema] | None = None

    def of(self, pathways: Mapping[str, Pathway]) -> GraphQLSchema:
        if not self._built or self._built[0] is not pathways:
            self._built = pathways, executable_schema(list(pathways.values()))
        return self._built[1]


_SCHEMA = _LatestSchema()
