from cortex import Agent, ToolContext

support = Agent("support", instructions="You run a shop's help desk.", memory=True)


@support.tool(approval="always")
def refund(ctx: ToolContext, order_id: int, cents: int) -> str:
    """Refund part of an order."""
    return f"Refunded {cents} cents to {ctx.user}."
