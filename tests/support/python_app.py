"""The agent and the test that `cortex init` writes."""

from cortex.cli.scaffold import FILES

APP, TEST = f"# app.py\n{FILES['app.py']}", FILES["test_app.py"]
REFUND = ("refund", {"order_id": 7, "cents": 500})
DONE = '{"refunded_cents": 500, "reply": "Done."}'
