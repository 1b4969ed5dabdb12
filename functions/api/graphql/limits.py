"""How large a query may be. These are checked before validation, whose cost is quadratic."""

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    OperationDefinitionNode,
    SelectionSetNode,
)

MAX_TOKENS = 20_000
"""Limit: Tokens in a query. More get a 400."""
MAX_DEPTH = 20
"""Limit: Levels in a query. More get a 400."""
MAX_ALIASES = 30
"""Limit: Aliases in a query. More get a 400."""
MAX_SELECTIONS = 1000
"""Limit: Fields and fragments in a query. More get a 400."""


def check_limits(document: DocumentNode) -> None:
    """A fragment counts each time it is used, so one that uses itself meets a limit too."""
    fragments = {
        d.name.value: d for d in document.definitions if isinstance(d, FragmentDefinitionNode)
    }
    operations = [d for d in document.definitions if isinstance(d, OperationDefinitionNode)]
    todo: list[tuple[SelectionSetNode | None, int]] = [(o.selection_set, 1) for o in operations]
    unused = dict(fragments)
    selections = 0
    aliases = 0
    while todo or unused:
        selection_set, depth = todo.pop() if todo else (unused.popitem()[1].selection_set, 1)
        for node in selection_set.selections if selection_set else ():
            selections += 1
            if isinstance(node, FragmentSpreadNode):
                name = node.name.value
                unused.pop(name, None)
                todo.append((fragments[name].selection_set if name in fragments else None, depth))
            elif isinstance(node, FieldNode):
                if node.alias:
                    aliases += 1
                todo.append((node.selection_set, depth + 1))
            else:
                todo.append((getattr(node, "selection_set", None), depth))
            for what, found, limit in (
                ("levels", depth, MAX_DEPTH),
                ("aliases", aliases, MAX_ALIASES),
                ("fields and fragments", selections, MAX_SELECTIONS),
            ):
                if found > limit:
                    raise GraphQLError(
                        f"The query has more than {limit} {what}, which is the limit.", node
                    )
