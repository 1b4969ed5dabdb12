"""A tool as its author describes it: OpenAI's shape, with some settings beside it."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from shared.config.section import Mistake, Section
from shared.llm.conversation import Json, ToolSpec
from shared.schemas import flaw


class FunctionDefinition(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str | None = None
    parameters: Json = {"type": "object"}
    strict: bool | None = None

    @model_validator(mode="after")
    def _has_a_schema(self) -> Self:
        if "parameters" in self.model_fields_set and (mistake := flaw(self.parameters)):
            raise Mistake(("parameters",), mistake)
        return self


class ToolDefinition(Section):
    type: Literal["function"] = "function"
    function: FunctionDefinition
    enabled: bool = True
    timeout: PositiveFloat | None = None  # In milliseconds.
    pathway_params: Json = {}

    @property
    def spec(self) -> ToolSpec:
        function = self.function
        schema = {"type": "object", "properties": {}} | function.parameters
        return ToolSpec(function.name, function.description, schema, function.strict)
