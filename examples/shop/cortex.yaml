# From this folder, with OPENAI_API_KEY set:
#   uv run cortex serve
#   uv run cortex chat "Refund order 1002, if it has not shipped."
tool_servers:
  shop:
    transport: stdio
    command: python
    args: [shop.py]

entityConfig:
  clerk:
    isDefault: true
    instructions: You run a shop's help desk. Look an order up before you act on it.
    tools: [shop]
    approval: {shop__refund: always}
