"""The messages that a run was given, as its first event shows them."""

from shared.llm.conversation import File, Image, Json, Message
from shared.llm.frames import file_in


def said_view(messages: list[Message]) -> list[Json]:
    """What people and models said. Instructions are the caller's, and may be secret."""
    views = [
        {"role": message.role, "text": message.own_words, "files": _files_in(message)}
        for message in messages
        if message.role in ("user", "assistant")
    ]
    return [view for view in views if view["text"] or view["files"]]


def _files_in(message: Message) -> list[Json]:
    """Without their contents. One that came inside the message has no id."""
    files: list[Json] = []
    stored = None
    for part in message.parts:
        if isinstance(part, Image) and stored:
            files[-1]["is_picture"] = True  # A stored picture follows its frame.
        elif isinstance(part, Image):
            files.append({"id": None, "name": "Picture", "is_picture": True})
        elif isinstance(part, File):
            files.append({"id": None, "name": part.name or "File", "is_picture": False})
        stored = file_in(part)
        if stored:
            files.append({"id": stored.id, "name": stored.name, "is_picture": False})
    return files
