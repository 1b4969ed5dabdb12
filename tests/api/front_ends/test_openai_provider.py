"""The AI SDK's OpenAI provider on an agent."""

from uuid import uuid4

from tests.support.cortex import calls_in
from tests.support.emulators import HOME
from tests.support.pages import ask
from tests.support.provider import Say

APPROVE_AND_GO_ON = """
import { createOpenAI } from "@ai-sdk/openai";
import { streamText } from "ai";

const model = createOpenAI({ baseURL, apiKey })("cortex-agent/clerk");
const messages = [{ role: "user", content: prompt }];
const said = [];
for (let turn = 0; turn < 3; turn++) {
  const result = streamText({ model, messages });
  said.push(await result.text);
  messages.push(...(await result.responseMessages));
  const asked = (await result.content).filter((part) => part.type === "tool-approval-request");
  const answer = { type: "tool-approval-response", approved: true, providerExecuted: true };
  const content = asked.map(({ approvalId }) => ({ ...answer, approvalId }));
  messages.push(asked.length ? { role: "tool", content } : { role: "user", content: "Thanks." });
}
export const output = said.join("|");
"""


def test_the_openai_provider_approves_a_call_and_takes_another_turn(
    node, cortex, token, tmp_path, provider, shop
):
    key = uuid4().hex
    call = Say("One moment.", [("shop__charge", {"key": key})])
    script = provider.script(
        call, lambda _: Say("Welcome." if "Thanks." in script.sent else "Paid.")
    )
    (tmp_path / "node_modules").symlink_to(HOME / "node_modules")
    module = tmp_path / "example.mjs"
    given = [f"{cortex.url}/v1", token, script.prompt]
    module.write_text(f"const [baseURL, apiKey, prompt] = {given};{APPROVE_AND_GO_ON}")

    said = ask(node, module=module.as_uri()).output

    assert (said, len(calls_in(shop.ledger, key))) == ("One moment.|Paid.|Welcome.", 1)
