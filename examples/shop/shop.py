"""An MCP server with one tool that only reads, and one that must never run twice."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="WARNING")
orders = {"1001": "shipped", "1002": "paid"}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def order_status(order: str) -> str:
    """Say where an order stands."""
    return orders.get(order, "no such order")


@server.tool()
def refund(order: str) -> str:
    """Give the customer their money back."""
    if order not in orders:
        return "no such order"
    orders[order] = "refunded"
    return "refunded"


if __name__ == "__main__":
    server.run()
