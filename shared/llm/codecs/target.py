"""What a codec must know about the model that it writes for."""

from dataclasses import dataclass, field

from shared.llm.conversation import Json


@dataclass(frozen=True)
class Target:
    model: str  # The provider's name for it.
    issuer: str  # Reasoning goes back only to where it came from.
    params: Json = field(default_factory=dict)
    max_return_tokens: int | None = None
    max_tokens_field: str = "max_tokens"

    def capped(self, max_tokens: int | None) -> int | None:
        return min(filter(None, (max_tokens, self.max_return_tokens)), default=None)

    def with_params(self, body: Json) -> Json:
        """The config's params are defaults, except that a null one removes its field."""
        if not self.params:
            return body
        merged = self.params | body
        return {k: v for k, v in merged.items() if self.params.get(k, True) is not None}
