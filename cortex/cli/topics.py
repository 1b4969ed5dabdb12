"""The headings of `cortex --help`, and the order of the commands under them."""

from typing import Any

from cortex.cli.group import Group

TOPICS = {
    "Start": ("init", "setup", "serve", "dev", "chat", "doctor", "config"),
    "Build": ("knowledge", "memory", "workspaces", "schedules", "ants"),
    "Follow and improve runs": ("runs", "approvals", "eval"),
    "Planned agents": ("run", "dry-run", "sessions", "replay", "delta", "blueprints"),
    "Keys, spend and users": ("keys", "budgets", "usage", "users"),
    "Publish and deploy": ("publish", "mcp", "deploy"),
    "Stored data": ("backup", "restore", "export", "import", "reseal"),
}


class ByTopic(Group):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        ordered = {}
        for topic, names in TOPICS.items():
            for name in names:
                command: Any = self.commands[name]
                command.rich_help_panel = topic
                ordered[name] = command
        self.commands = {**ordered, **self.commands}
